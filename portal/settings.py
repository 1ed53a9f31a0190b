"""These are Django's and Celery's settings, all derived from the configuration."""

import os
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from portal import config, logs
from portal.config import time_zone

CONFIG = config.load(os.environ)
HOME = CONFIG.home.path
RUNTIME_DIR = CONFIG.home.runtime_dir
# SQLite's write-ahead log and the snapshots are mapped into memory, which needs a local disk.
_IS_HOME_LOCAL = not CONFIG.home.network_file_system()
SNAPSHOT_DIR = HOME / "snapshots" if _IS_HOME_LOCAL else RUNTIME_DIR
CONFIG_FILE = CONFIG.home.config_file
PERSONAL = CONFIG.personal
CLUSTERS = CONFIG.clusters
SOFTWARE = CONFIG.software
TEMPLATE_FOLDER = CONFIG.home.template_folder
SUITE_FOLDER = CONFIG.home.suite_folder
HISTORY = CONFIG.history
SITE = CONFIG.site
PRIVATE_DATA = SITE.private_data
MIN_UID = SITE.min_uid
CHANNELS = CONFIG.channels
NAMES_USERS_IN_METRICS = CONFIG.names_users_in_metrics

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
# The API's page needs ninja's files. As an installed app, ninja would slow every command down.
_NINJA = Path(find_spec("ninja").origin).parent  # type: ignore[arg-type,union-attr]

SECRET_KEY = CONFIG.home.secret("secret-key")
LOGIN_TOKEN = CONFIG.home.secret("login-token")
SEALING_KEY = CONFIG.home.secret("sealing-key")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [urlsplit(SITE.url).hostname])]
CSRF_TRUSTED_ORIGINS = [SITE.origin] if SITE.origin else []
FORCE_SCRIPT_NAME = SITE.prefix or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = f"{SITE.prefix}/"
CSRF_COOKIE_HTTPONLY = True
if SITE.url.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")  # only a trusted proxy's is kept
    if not SITE.prefix:  # With a prefix, the host also serves others.
        SECURE_HSTS_SECONDS = 365 * 86400
        SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{kind: ["'none'"] for kind in ("default-src", "base-uri", "frame-ancestors")},
        **{f"{kind}-src": ["'self'"] for kind in ("script", "style", "img", "connect")},
        "form-action": ["'self'"],
    }
}
# Browsers share cookies between ports, so two instances on one machine need their own names.
SESSION_COOKIE_NAME = f"nodeglass-{CONFIG.home.fingerprint('secret-key')}"
CSRF_COOKIE_NAME = f"{SESSION_COOKIE_NAME}-csrf"
AUTH_USER_MODEL = "portal.User"
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "portal.logins.passwords.PasswordBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator", "OPTIONS": options}
    for name, options in (("MinimumLength", {"min_length": 12}), ("CommonPassword", {}))
]
# A lockout is of a name and an address together, so nobody can lock out a person or a campus.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_CALLABLE = "portal.logins.views.locked_out"
AXES_USERNAME_CALLABLE = "portal.logins.lockouts.lockout_name"
AXES_SENSITIVE_PARAMETERS = ["name", "username", "ip_address"]

# allauth speaks OpenID Connect, and stores nothing: its adapter hands the claims over to us.
SOCIALACCOUNT_ONLY = SOCIALACCOUNT_LOGIN_ON_GET = True
SOCIALACCOUNT_ADAPTER = "portal.logins.oidc.Adapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_USER_MODEL_EMAIL_FIELD = None
ACCOUNT_SIGNUP_FIELDS = ["username*"]
SOCIALACCOUNT_PROVIDERS = {
    "openid_connect": {
        "APPS": [
            {
                "provider_id": login.name,
                "name": login.label,
                "client_id": login.options["client_id"],
                "secret": login.secret,
                "settings": {
                    "server_url": login.options["issuer"],
                    "scope": login.options["scopes"].split(),
                    "oauth_pkce_enabled": True,
                },
            }
            for login in SITE.logins.values()
            if login.type == "oidc"
        ]
    }
}

INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "axes",
    "django_htmx",
    "template_partials",
    "portal",
    "launcher",
    "queues",
]
if any(login.type == "oidc" for login in SITE.logins.values()):  # It is slow to import.
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
MIDDLEWARE = [
    "portal.middleware.HealthProbes",
    "portal.middleware.TrustedProxyHeaders",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.middleware.no_store",
    "queues.web.views.polls.answer_polls",
    "django.middleware.gzip.GZipMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "portal.logins.sessions.check_session",
    "portal.logins.view_as.ViewAs",
    "portal.logins.wall.WallCookie",
    "portal.middleware.LoginRequired",
    "portal.middleware.viewers_time_zone",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates", _NINJA / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "queues.web.views.pages.navigation",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "queues.web.templatetags.pending_reasons",
                "queues.web.templatetags.bars",
                "queues.web.formats",
                "queues.web.templatetags.job_cells",
                "queues.web.templatetags.viewer",
                "template_partials.templatetags.partials",
            ],
        },
    }
]
STATIC_URL = f"{SITE.prefix}/static/"
STATICFILES_DIRS = [_ASSETS / "static", _NINJA / "static"]
WHITENOISE_USE_FINDERS = True

DATA_UPLOAD_MAX_NUMBER_FILES = 200  # a working directory, or logs to import

USE_I18N = False
TIME_ZONE = "UTC"  # until the viewer's browser has named its own
LOCAL_TIME_ZONE = time_zone.local(os.environ)  # for what commands print
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

DATABASES: dict[str, Any]
if CONFIG.database_url:
    DATABASES = {"default": dj_database_url.parse(CONFIG.database_url, conn_health_checks=True)}
    # Left to TCP, a server whose machine is gone would be waited for for hours.
    _TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 60_000}
    DATABASES["default"]["OPTIONS"] = _TIMEOUTS | DATABASES["default"].get("OPTIONS", {})
else:
    _JOURNAL = "WAL; PRAGMA synchronous=NORMAL" if _IS_HOME_LOCAL else "TRUNCATE"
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
REDIS_OPTIONS: dict[str, Any] = {
    "global_keyprefix": "nodeglass:",
    "socket_connect_timeout": 2,
    "socket_timeout": 5,
    "max_retries": 0,
    # That would bring back a dead worker's messages long after they expired, and needs Redis 6.2.
    "ack_emulation": False,
}
if CONFIG.broker.kind != "sqlite":
    CELERY_BROKER_TRANSPORT_OPTIONS = REDIS_OPTIONS
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "actions"
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

CELERY_BEAT_SCHEDULER = "portal.beat:TickScheduler"
TICK_S = 5

LOGGING = logs.configuration(CONFIG)
