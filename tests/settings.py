"""The product's settings, on a throw-away data folder."""

import atexit
import os
import shutil
import tempfile

os.environ["PORTAL_DATA_DIR"] = tempfile.mkdtemp(prefix="cluster-portal-tests-")
atexit.register(shutil.rmtree, os.environ["PORTAL_DATA_DIR"], ignore_errors=True)

from cluster_portal.settings import *  # noqa: F403
from cluster_portal.settings import DATA_DIR, DATABASES

SECRET_KEY = "for tests only"
MAIL_SERVER = True
RATE_LIMIT = 0  # the clock is stopped, so a minute never passes
WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, so that threads contend for the lock as processes do.
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIR / "test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    # PostgreSQL may give unordered rows in any order, so nothing may count on the usual one.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA reverse_unordered_selects=ON"
