"""This is the Django project: the configuration, logins, API and processes of Nodeglass."""

import gc

# Imports and large clusters make many lasting objects, which Python would keep going through.
gc.set_threshold(20_000, 20, 50)
