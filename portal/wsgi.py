import gc
import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

application = get_wsgi_application()

# A census is millions of objects that stay, and each look at them all would hold up a page.
gc.set_threshold(20_000, 10, 10)
