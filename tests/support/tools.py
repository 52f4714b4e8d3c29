"""The programs that `real` tests run."""

import os
import random
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import pytest

_draw = random.SystemRandom()


def find_tool(name):
    """The program's path. Skips the test if it is not installed."""
    folders = [os.environ.get("KUBE_BIN"), str(Path.home() / ".cache/pumice/tools/bin"), os.environ.get("PATH")]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    if not found:
        pytest.skip(f"{name} is not in $KUBE_BIN, ~/.cache/pumice/tools/bin or PATH; run `make tools`")
    return found


def free_port():
    """Below the ports that the kernel hands out, since a connection could take one of those before it is used."""
    while True:
        with socket.socket() as listener, suppress(OSError):
            listener.bind(("127.0.0.1", port := _draw.randrange(10_000, 32_768)))
            return port
