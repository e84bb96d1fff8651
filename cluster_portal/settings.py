"""Settings. What differs between installations comes from the environment: docs/settings.md."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from cluster_portal.api_settings import REST_FRAMEWORK, SPECTACULAR_SETTINGS  # noqa: F401

PACKAGE_DIR = Path(__file__).resolve().parent
env = environ.Env()

DATA_DIR = (
    Path(env.str("PORTAL_DATA_DIR", "") or "~/.local/share/cluster-portal").expanduser().resolve()
)
if (DATA_DIR / "portal.env").exists():
    env.read_env(DATA_DIR / "portal.env")
DEMO = (DATA_DIR / "demo").exists()

# `serve` generates the file. Commands that need no set-up never read the key.
SECRET_FILE = DATA_DIR / "secret-key"
SECRET_KEY = env.str("SECRET_KEY", SECRET_FILE.read_text() if SECRET_FILE.exists() else "")
DEBUG = env.bool("PORTAL_DEBUG", False)

PORTAL_URL = env.str("PORTAL_URL", "http://127.0.0.1:8000").rstrip("/")
ALLOWED_HOSTS = [
    "127.0.0.1",
    "localhost",
    "[::1]",
    urlsplit(PORTAL_URL).hostname,
    *env.list("ALLOWED_HOSTS", default=[]),
]
CSRF_TRUSTED_ORIGINS = [PORTAL_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PORTAL_URL.startswith("https://")

INSTALLED_APPS = [
    "cluster_portal.apps.PortalConfig",
    "cluster_portal.core",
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
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "cluster_portal.core.language.PersonLanguageMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "simple_history.middleware.HistoryRequestMiddleware",
]

ROOT_URLCONF = "cluster_portal.urls"
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
# A wheel keeps the templates inside the package, and a checkout beside it.
TEMPLATE_FOLDERS = [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"]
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
                "cluster_portal.context.every_page",
            ],
            "builtins": ["django.templatetags.i18n", "cluster_portal.core.templatetags.portal"],
        },
    },
    {
        "NAME": "mail",
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": TEMPLATE_FOLDERS,
        "OPTIONS": {
            "autoescape": False,  # mail is plain text
            "builtins": ["django.templatetags.i18n", "cluster_portal.core.templatetags.portal"],
        },
    },
]

DATABASES = {
    "default": env.db_url_config(env.str("DATABASE_URL"))
    if env.str("DATABASE_URL", "")
    else {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "portal.sqlite3",
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",  # this is the plan's lock on SQLite
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }
}
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "core.Person"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"

LANGUAGE_CODE = "es"
LANGUAGES = [("es", "Español"), ("en", "English")]
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
LOCALE_PATHS = [PACKAGE_DIR / "locale"]
TIME_ZONE = env.str("PORTAL_TIME_ZONE", "America/Santiago")

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # served from the packages, so there is nothing to collect
MEDIA_ROOT = DATA_DIR / "attachments"

MAIL_SERVER = bool(env.str("EMAIL_URL", ""))
if MAIL_SERVER:
    vars().update(env.email_url("EMAIL_URL"))
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "cluster-portal@localhost")

SWEEP_SECONDS = env.float("PORTAL_SWEEP_SECONDS", 5)

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"level": "ERROR"}},
}
