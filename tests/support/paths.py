"""Where the repository and other projects' test data are."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

#: Other projects' test data, which stays outside the repository.
UPSTREAM = Path(os.environ.get("UPSTREAM") or ROOT.parent / "shared/upstream").resolve()
NO_UPSTREAM = "other projects' test data is not here; set UPSTREAM to its folder"

#: Skips only if the whole folder is absent, so a file that it lacks fails the test.
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason=NO_UPSTREAM)
