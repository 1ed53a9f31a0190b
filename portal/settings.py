"""Django's and Celery's settings, all derived from the configuration."""

import os
from pathlib import Path
from typing import Any

import dj_database_url

from portal import config

CONFIG = config.load(os.environ)
HOME = CONFIG.home.path
RUNTIME_DIR = CONFIG.home.runtime_dir
CONFIG_FILE = CONFIG.home.config_file
PERSONAL = CONFIG.personal
CLUSTERS = CONFIG.clusters
HISTORY = CONFIG.history

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

SECRET_KEY = CONFIG.home.secret("secret-key")
LOGIN_TOKEN = CONFIG.home.secret("login-token")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
# Browsers share cookies between ports, so two instances on one machine need their own names.
SESSION_COOKIE_NAME = f"nodeglass-{CONFIG.home.fingerprint}"
CSRF_COOKIE_NAME = f"{SESSION_COOKIE_NAME}-csrf"
AUTH_USER_MODEL = "portal.User"
LOGIN_URL = "login"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "template_partials",
    "portal",
    "launcher",
    "queues",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.gzip.GZipMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "portal.middleware.LoginRequired",
    "portal.middleware.viewers_time_zone",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "queues.views.pages.navigation",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "queues.templatetags.bars",
                "queues.templatetags.formats",
                "template_partials.templatetags.partials",
            ],
        },
    }
]
STATIC_URL = "static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

USE_I18N = False
TIME_ZONE = "UTC"  # until the viewer's browser has named its own
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

DATABASES: dict[str, Any]
if CONFIG.database_url:
    DATABASES = {"default": dj_database_url.parse(CONFIG.database_url, conn_health_checks=True)}
else:
    # WAL needs shared memory, which a network file system cannot give.
    _JOURNAL = "TRUNCATE" if CONFIG.home.network_file_system() else "WAL; PRAGMA synchronous=NORMAL"
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": HOME / "nodeglass.sqlite3",
            "OPTIONS": {
                "init_command": f"PRAGMA journal_mode={_JOURNAL}",
                "transaction_mode": "IMMEDIATE",
                "timeout": 60,
            },
        }
    }
DATABASES["default"]["CONN_MAX_AGE"] = 600

CELERY_BROKER_URL = CONFIG.broker.url
if CONFIG.broker.kind != "sqlite":
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "global_keyprefix": "nodeglass:",
        "socket_connect_timeout": 2,
        "max_retries": 0,
    }
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "actions"
CELERY_TASK_ROUTES = {"queues.tasks.collect": {"queue": "collect"}}
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

# A tick only asks a worker to see what is due. Ticks that queue up expire.
TICK_S = 5
_EVERY_TICK = {"schedule": TICK_S, "options": {"expires": 2 * TICK_S}}
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # it has nothing worth a file
CELERY_BEAT_SCHEDULE = {
    "tend errands": {"task": "queues.tasks.tend_errands", **_EVERY_TICK},
    "follow runs": {"task": "launcher.tasks.follow_runs", **_EVERY_TICK},
    **{
        f"collect {name}": {"task": "queues.tasks.collect", "args": [name], **_EVERY_TICK}
        for name in CLUSTERS
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"level": "ERROR"}},
}
