"""This is the WSGI application that gunicorn serves."""

import gc
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import reverse

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django = get_wsgi_application()

# This imports every view before the first request, so /healthz answers only once pages are quick.
reverse("overview")
gc.freeze()  # The garbage collector need never go through the modules again.


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Strips the site's prefix from the path, since the proxy passes the whole path on."""
    path, prefix = environ["PATH_INFO"], settings.SITE.prefix
    if f"{path}/".startswith(f"{prefix}/"):
        environ["PATH_INFO"] = path.removeprefix(prefix)
    return _django(environ, start_response)
