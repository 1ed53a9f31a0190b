"""These settings are for gunicorn's master process, which loads no Django."""

import os

from portal import logs
from portal.config import load  # gunicorn would take the name `config` for a setting.

limit_request_line = 8190  # as in nginx; Fit takes the directives of a script in its URL
logconfig_dict = logs.configuration(load(os.environ))
