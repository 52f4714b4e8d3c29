import pytest

from scheduler.manifests.names import GPU


@pytest.fixture
def teams(cast, cluster):
    """The cast, with both tenants in the cluster."""
    cast.onboard(capability={GPU: 8, "cpu": 64}, deserved={GPU: 4})
    return cast
