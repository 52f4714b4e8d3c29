"""The programs that `real` tests run."""

import os
import shutil
import socket
from pathlib import Path

import pytest


def find_tool(name):
    """The program's path. Skips the test if it is not installed."""
    folders = [os.environ.get("KUBE_BIN"), str(Path.home() / ".cache/pumice/tools/bin"), os.environ.get("PATH")]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    if not found:
        pytest.skip(f"{name} is not in $KUBE_BIN, ~/.cache/pumice/tools/bin or PATH; run `make tools`")
    return found


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
