"""gunicorn's settings. Its first process loads no Django, and has to log like the others."""

import os

from portal import logs
from portal.config import load  # by its module's name, gunicorn would take it for a setting

logconfig_dict = logs.configuration(load(os.environ))
