import pytest

from tests.node.installed import Pumice, install
from tests.node.machine import CACHE, booted


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    if not (CACHE / "images/pumice.id").exists():
        pytest.skip("the guest is not built; run `make test-node`")
    with booted(tmp_path_factory.mktemp("node", numbered=False)) as machine:
        yield machine


@pytest.fixture(scope="session")
def pumice(machine, tmp_path_factory):
    """With the tenant `vision`, whose namespace has that name too."""
    install(machine, tmp_path_factory.mktemp("release"))
    pumice = Pumice(machine)
    pumice.post("tenants/", {"name": "vision", "namespaces": ["vision"]})
    pumice.post("quotas/", {"name": "vision", "tenant": "vision"})
    machine.until(lambda: machine.kubectl("get", "queue", "vision", "-o", "jsonpath={.status.state}") == "Open")
    return pumice
