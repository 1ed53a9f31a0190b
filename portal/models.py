from django.contrib.auth.models import AbstractUser


class User(AbstractUser):
    """Someone who can log in. Who they are on a cluster is decided by queues.visibility."""
