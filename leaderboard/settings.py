"""Every setting comes from the environment; docs/settings.md lists them."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from csp.constants import NONE, SELF

from leaderboard import paths, safety

env = environ.Env()

DATA_DIR = paths.data_dir()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
# DATA_DIR may have existed with any mode, and may hold files of other programs too.
safety.restrict_to_owner(DATA_DIR / "files", DATA_DIR / "secret_key")

DEBUG = env.bool("ETIDE_DEBUG", False)
CONFIGURED_SECRET_KEY = env.str("ETIDE_SECRET_KEY", "")
SECRET_KEY = CONFIGURED_SECRET_KEY or safety.stored_secret_key(DATA_DIR / "secret_key")
SITE_NAME = env.str("ETIDE_SITE_NAME", "Etide Eval")
SITE_URL = env.str("ETIDE_SITE_URL", "").rstrip("/")
PUBLIC = bool(SITE_URL)
ALLAUTH_TRUSTED_PROXY_COUNT = env.int("ETIDE_PROXIES", 1 if PUBLIC else 0)
if PUBLIC:
    safety.refuse_unsafe(
        SITE_URL, debug=DEBUG, secret_key=SECRET_KEY, proxies=ALLAUTH_TRUSTED_PROXY_COUNT
    )
    ALLOWED_HOSTS = [urlsplit(SITE_URL).hostname]
    CSRF_TRUSTED_ORIGINS = [SITE_URL]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS is for this host only: its subdomains may be someone else's, and preloading lasts.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
else:
    SITE_URL = f"http://{env.str('ETIDE_LISTENING_ON', '127.0.0.1:8000')}"
    ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]

# Scoring. By default, every timeout of a job derives from the heartbeat.
DEVICE = env.str("ETIDE_DEVICE", "auto")
HEARTBEAT_SECONDS = env.float("ETIDE_HEARTBEAT_SECONDS", 4)
SILENT_SECONDS = 5 * HEARTBEAT_SECONDS
PIECE_SECONDS = env.float("ETIDE_PIECE_SECONDS", 12)
STALLED_SECONDS = env.float("ETIDE_STALLED_SECONDS", 225 * HEARTBEAT_SECONDS)
LOCK_IDLE_SECONDS = 30

# Limits
UPLOAD_IDLE_HOURS = env.float("ETIDE_UPLOAD_IDLE_HOURS", 48)
TEAM_UPLOAD_BYTES = int(env.float("ETIDE_TEAM_UPLOAD_GB", 20) * 1e9)
RESERVE_BYTES = 8 << 20
SPARE_DISK_BYTES = max(2 * RESERVE_BYTES, int(env.float("ETIDE_SPARE_DISK_GB", 1) * 1e9))
API_REQUESTS_PER_MINUTE = env.int("ETIDE_API_REQUESTS_PER_MINUTE", 1200)
INVITATIONS_PER_HOUR = 20
EXPORTS_PER_MINUTE = 30

INSTALLED_APPS = [
    "leaderboard",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "csp",
    "ninja",
]
MIDDLEWARE = [
    "leaderboard.middleware.health_check",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "leaderboard.views.remembered.remembered_boards",
    "leaderboard.middleware.no_store",
    "csp.middleware.CSPMiddleware",
    "leaderboard.middleware.one_click",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "leaderboard.middleware.guard_requests",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "leaderboard.middleware.at_one_moment",
]
ROOT_URLCONF = "leaderboard.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [paths.ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "leaderboard.templatetags.site"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "leaderboard.editing.Renderer"
TIME_ZONE = "UTC"
USE_I18N = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

DATABASES: dict[str, Any] = {"default": {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}
if env.str("DATABASE_URL", ""):
    DATABASES["default"] |= env.db_url("DATABASE_URL")
else:
    DATABASES["default"] |= {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "db.sqlite3",
    }
if "sqlite" in DATABASES["default"]["ENGINE"]:
    safety.protect_sqlite_database(Path(DATABASES["default"]["NAME"]))
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }
else:
    # Web threads outnumber PostgreSQL's connection slots, so none is kept between requests.
    DATABASES["default"]["CONN_MAX_AGE"] = 0
    DATABASES["default"]["OPTIONS"] = {"connect_timeout": 5} | DATABASES["default"].get(
        "OPTIONS", {}
    )

REDIS_URL = env.str("REDIS_URL", "")
CACHES: dict[str, Any] = {
    # Rate limits, shared by all processes.
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": REDIS_URL,
        "OPTIONS": {"socket_timeout": 2, "socket_connect_timeout": 2},
    }
    if REDIS_URL
    else {
        "BACKEND": "django.core.cache.backends.filebased.FileBasedCache",
        "LOCATION": DATA_DIR / "cache",
        "OPTIONS": {"MAX_ENTRIES": 2000},
    },
    "template_fragments": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
}

STATIC_URL = "/static/"
STATIC_ROOT = DATA_DIR / "static"
STATICFILES_DIRS = [paths.ASSETS / "static", ("plotly", paths.plotly_script().parent)]
BUCKET = env.str("ETIDE_S3_BUCKET", "")
STORAGES: dict[str, Any] = {
    "default": {"BACKEND": "leaderboard.storage.s3.Bucket", "OPTIONS": {"bucket_name": BUCKET}}
    if BUCKET
    else {"BACKEND": "leaderboard.storage.disk.Disk", "OPTIONS": {"location": DATA_DIR / "files"}},
    "staticfiles": {"BACKEND": "whitenoise.storage.CompressedManifestStaticFilesStorage"},
}
# Source maps are large, and only a browser's debugger asks for them.
WHITENOISE_SKIP_COMPRESS_EXTENSIONS = ["map", "png"]
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000

AUTH_USER_MODEL = "leaderboard.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "team"
ADMIN_EMAIL = env.str("ETIDE_ADMIN_EMAIL", "") or "admin@localhost"

MAIL_CONFIGURED = bool(env.str("EMAIL_URL", ""))
vars().update(environ.Env.email_url_config(env.str("EMAIL_URL", "") or "dummymail://"))
EMAIL_TIMEOUT = 10
_MAIL_HOST = urlsplit(SITE_URL).hostname if PUBLIC else "localhost"
DEFAULT_FROM_EMAIL = env.str("ETIDE_FROM_EMAIL", "") or f"noreply@{_MAIL_HOST}"
ACCOUNT_EMAIL_SUBJECT_PREFIX = f"[{SITE_NAME}] "
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if MAIL_CONFIGURED else "none"
ACCOUNT_ADAPTER = "leaderboard.account_adapter.Adapter"
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_SIGNUP_FIELDS = ["username*", "email*", "password1*", "password2*"]
ACCOUNT_SIGNUP_FORM_CLASS = "leaderboard.signup.TermsForm"
ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:", "blob:"],
        # The two style elements that plotly.js adds: an empty one, and one for its maps.
        "style-src": [
            SELF,
            "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='",
            "'sha256-+T/hjl2XrgJTzSRmeB5fsPRFBPiVBrjXputZE8EKXwg='",
        ],
        "object-src": [NONE],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
        "form-action": [SELF],
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "leaderboard": {"level": "INFO"},
    },
}
