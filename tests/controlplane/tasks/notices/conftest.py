import pytest

from controlplane.http.hosts import allowed_origins
from tests.support.receiver import receiving


@pytest.fixture
def receiver(settings):
    with receiving() as server:
        settings.NOTIFY_HOSTS = allowed_origins([server.url])
        yield server
