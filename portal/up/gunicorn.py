"""gunicorn's settings. Its first process loads no Django, and has to log like the others."""

import os

from portal import config, logs

logconfig_dict = logs.configuration(config.load(os.environ))
