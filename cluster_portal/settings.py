"""Settings. Those of each installation come from the environment: docs/sysadmins/settings.md."""

import atexit
import gc
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from cluster_portal.config import data_folder, safety, service_urls, signin
from cluster_portal.config.api import (
    REST_FRAMEWORK,  # noqa: F401
    SPECTACULAR_SETTINGS,  # noqa: F401
)
from cluster_portal.config.production import production_settings
from cluster_portal.config.safety import (
    CACHES,  # noqa: F401
    CONTENT_SECURITY_POLICY,  # noqa: F401
    DATA_UPLOAD_MAX_NUMBER_FIELDS,  # noqa: F401
    DEFAULT_EXCEPTION_REPORTER,  # noqa: F401
    LOGGING,  # noqa: F401
)

# For a faster start and exit. By default the garbage collector runs many times while Django's
# modules load, and once more at exit.
gc.set_threshold(50_000)
atexit.register(gc.freeze)

PACKAGE_DIR = Path(__file__).resolve().parent
env = environ.Env()

DATA_DIR = data_folder.locate()
if data_folder.read(DATA_DIR / data_folder.ENV_FILE):
    service_urls.read_env_file(DATA_DIR / data_folder.ENV_FILE)
DEMO = (DATA_DIR / data_folder.DEMO_MARK).exists()
# The demo ignores these, so it is safe in a shell that is set up for the real portal.
DATABASE_URL, REDIS_URL, EMAIL_URL = (
    "" if DEMO else env.str(name, "") for name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL")
)
if REDIS_URL:
    service_urls.check_redis(REDIS_URL)

# `serve` generates the file. Commands that need no set-up never use the key.
SECRET_KEY = env.str("SECRET_KEY", "") or data_folder.read(DATA_DIR / data_folder.SECRET)
DEBUG = env.bool("PORTAL_DEBUG", False)

PORTAL_URL = (
    env.str("PORTAL_URL", "")
    or data_folder.read(DATA_DIR / data_folder.ADDRESS)
    or "http://127.0.0.1:8000"
).rstrip("/")
ALLOWED_HOSTS = [
    "127.0.0.1",
    "localhost",
    "[::1]",
    urlsplit(PORTAL_URL).hostname,
    *env.list("ALLOWED_HOSTS", default=[]),
]
CSRF_TRUSTED_ORIGINS = [PORTAL_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PORTAL_URL.startswith("https://")
if env.bool("PORTAL_PRODUCTION", False) and not DEMO:
    given = env.str("SECRET_KEY", ""), env.str("PORTAL_URL", "")  # neither may be generated
    vars().update(production_settings(*given, ALLOWED_HOSTS, DEBUG))
METRICS_TOKEN = env.str("PORTAL_METRICS_TOKEN", "")

INSTALLED_APPS = [
    "cluster_portal.apps.PortalConfig",
    "core_app",
    "scheduler_app",
    "monitoring_app",
    "requests_app",
    "cluster_portal.apps.PortalAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "simple_history",
]

MIDDLEWARE = [
    "cluster_portal.web.node_reports.NodeReportMiddleware",
    "cluster_portal.safety.headers.SecurityHeadersMiddleware",
    "cluster_portal.safety.error_pages.RedactSecretsMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "cluster_portal.safety.rate_limit.RateLimitMiddleware",
    "cluster_portal.safety.request_body.BodyLimitMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "core_app.web.language.PersonLanguageMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "simple_history.middleware.HistoryRequestMiddleware",
    "cluster_portal.safety.idempotency.IdempotentFormMiddleware",
]

ROOT_URLCONF = "cluster_portal.urls"
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
# The templates are inside the package in a wheel, and beside it in a checkout.
TEMPLATE_FOLDERS = [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"]
TEMPLATE_FOLDERS += sorted(PACKAGE_DIR.parent.glob("scheduler_app/backends/*/templates"))
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": TEMPLATE_FOLDERS,
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "cluster_portal.web.context_processors.every_page",
            ],
            "builtins": ["django.templatetags.i18n", "core_app.templatetags.portal"],
        },
    },
    {
        "NAME": "mail",
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": TEMPLATE_FOLDERS,
        "OPTIONS": {
            "autoescape": False,  # mail is plain text
            "builtins": ["django.templatetags.i18n", "core_app.templatetags.portal"],
        },
    },
]

SQLITE = "django.db.backends.sqlite3"
DATABASES: dict[str, dict[str, Any]] = {
    "default": service_urls.database(DATABASE_URL)
    if DATABASE_URL
    else {"ENGINE": SQLITE, "NAME": DATA_DIR / data_folder.DATABASE}
}
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
if DATABASES["default"]["ENGINE"] == SQLITE:
    DATABASES["default"]["ENGINE"] = "cluster_portal.sqlite"
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",  # this is the plan's lock on SQLite
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL",
    }
else:
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 10)
SERIALIZATION_MODULES = {"exact": "cluster_portal.backup.exact"}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "core.Person"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend"]
SESSION_ENGINE = "django.contrib.sessions.backends.db"
SESSION_SERIALIZER = "portal_compat.sessions.SessionSerializer"
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
OIDC = {} if DEMO else signin.provider(env)
LDAP = {} if DEMO else signin.directory(env)
if LDAP:
    AUTH_PASSWORD_VALIDATORS.append({"NAME": "core_app.signin.passwords.NotLinkedValidator"})
PROXIES = signin.proxies(env, PORTAL_URL)
RATE_LIMIT = safety.rate_limit(env)

LANGUAGE_CODE = "es"
LANGUAGES = [("es", "Español"), ("en", "English")]
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
LOCALE_PATHS = [PACKAGE_DIR / "locale"]
FORMAT_MODULE_PATH = "cluster_portal.locale"
TIME_ZONE = env.str("PORTAL_TIME_ZONE", "America/Santiago")

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # so `collectstatic` is not needed
MEDIA_ROOT = DATA_DIR / "attachments"

MAIL_SERVER = bool(EMAIL_URL)
if MAIL_SERVER:
    vars().update(service_urls.email(EMAIL_URL))
EMAIL_TIMEOUT = env.float("EMAIL_TIMEOUT", 20)
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "cluster-portal@localhost")

SWEEP_SECONDS = env.float("PORTAL_SWEEP_SECONDS", 5)
BROKER_FILE = DATA_DIR / data_folder.BROKER
SLURM_WORKER = not DEMO and env.bool("PORTAL_SLURM_WORKER", False)
WEB_WORKERS = env.int("PORTAL_WEB_WORKERS", 2)
