"""The real settings, on a scratch folder. `PUMICE_TEST_DATABASE_URL` runs the tests on another database."""

import atexit
import os
import shutil
import tempfile
from unittest import mock

_folder = tempfile.mkdtemp(prefix="pumice-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
_environment = {
    "PUMICE_DATA_DIR": _folder,
    "PUMICE_LOCAL": "1",
    "PUMICE_REQUEST_RATE": "0",
    "PUMICE_SECRET_KEY": "tests",
    "PUMICE_NOTIFY_HOSTS": "hooks.example",
    "DATABASE_URL": os.environ.get("PUMICE_TEST_DATABASE_URL", ""),
}

# Undone afterwards, so that the processes which tests start inherit none of it.
with mock.patch.dict(os.environ, _environment):
    from controlplane.settings import *  # noqa: F403
    from controlplane.settings import DATABASES

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
if not _environment["DATABASE_URL"]:
    # A file, because threads that share a database in memory fail on a lock rather than wait for it.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL"
