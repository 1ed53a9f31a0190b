"""These settings make gunicorn's master process, which loads no Django, log like the others."""

import os

from portal import logs
from portal.config import load  # gunicorn would take the name `config` for a setting.

logconfig_dict = logs.configuration(load(os.environ))
