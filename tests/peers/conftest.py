"""Tests beside other projects' real programs, which are fetched and built outside this repository."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest


class Peer(NamedTuple):
    program: Path
    #: Its source, which has its CRDs.
    source: Path


@pytest.fixture(scope="session")
def peer():
    def find(name):
        variables = f"{name}_BIN", f"{name}_SOURCE"
        if not all(map(os.environ.get, variables)):
            pytest.skip(f"set {' and '.join(variables)}")
        return Peer(*(Path(os.environ[each]) for each in variables))

    return find
