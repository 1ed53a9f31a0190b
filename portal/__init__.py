"""The Django project: configuration, login, and the processes that make up a Nodeglass."""
