"""Tests beside other projects' real programs, which are fetched and built outside this repository."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.peers.site import Site
from tests.support.builders import nodes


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


@pytest.fixture(scope="module")
def vision():
    """A site with 16 GPUs and Pumice. The tenant `vision` may hold 8, and its group of that name may use kubectl."""
    with Site() as site:
        site.add_nodes(*nodes(2))
        site.start_pumice()
        site.onboard("vision", {"nvidia.com/gpu": 8, "cpu": 16}, groups=["vision"], kubectl=True)
        yield site
