import pytest

from controlplane.cluster.connection import use_cluster
from tests.support.cast import cast  # noqa: F401


@pytest.fixture(autouse=True)
def cluster(sandbox):
    use_cluster(sandbox)
    yield sandbox
    use_cluster(None)


@pytest.fixture
def admin(cast):  # noqa: F811
    return cast.browser("admin")


@pytest.fixture
def viewer(cast):  # noqa: F811
    return cast.browser("viewer")
