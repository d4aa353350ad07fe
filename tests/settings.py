"""The site's settings, in a scratch folder. ETIDE_TEST_DATABASE_URL runs them on PostgreSQL."""

import atexit
import gc
import os
import shutil
import tempfile

for name in [n for n in os.environ if n.startswith("ETIDE_") and not n.startswith("ETIDE_TEST_")]:
    del os.environ[name]
for name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
    os.environ[name] = os.environ.get(f"ETIDE_TEST_{name}", "")
if os.environ["REDIS_URL"]:
    # Each process of a parallel run clears its cache, so each has a database of its own.
    number = os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")
    os.environ["REDIS_URL"] = os.environ["REDIS_URL"].removesuffix("/0") + f"/{number}"
# The priority of a site's lpips and models workers. With a higher one, the other tests would starve
# those workers until a timeout.
os.nice(max(0, 10 - os.nice(0)))
# For speed, as `etide` does.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
gc.set_threshold(50_000)
# The tests keep every core busy, so more threads for numpy would only spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["ETIDE_DATA_DIR"] = tempfile.mkdtemp(prefix="etide-tests-")
atexit.register(shutil.rmtree, os.environ["ETIDE_DATA_DIR"], ignore_errors=True)

from leaderboard.settings import *  # noqa: E402, F403
from leaderboard.settings import DATA_DIR, DATABASES, STATIC_ROOT, STORAGES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, as threads race in some tests.
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIR / "test.sqlite3"}
STORAGES["staticfiles"] = {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}
STATIC_ROOT.mkdir()
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# A whole test is one transaction, which is idle while the test scores.
LOCK_IDLE_SECONDS = 0
