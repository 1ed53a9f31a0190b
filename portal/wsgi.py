import gc
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django = get_wsgi_application()

# A census is millions of objects that stay, and each look at them all would hold up a page.
gc.set_threshold(20_000, 10, 10)


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Under a sub-path, the proxy passes the whole path on."""
    path, prefix = environ["PATH_INFO"], settings.SITE.prefix
    if f"{path}/".startswith(f"{prefix}/"):
        environ["PATH_INFO"] = path.removeprefix(prefix)
    return _django(environ, start_response)
