import socket

import pytest
from redis import exceptions

from controlplane.tasks import app
from tests.support.apiserver import self_signed
from tests.support.receiver import receiving


def connect(url):
    with app.create_app(url).connection_for_write() as connection:
        connection.channel()


def test_a_redis_that_says_nothing_is_given_up(monkeypatch):
    monkeypatch.setitem(app.REDIS_OPTIONS, "socket_timeout", app.REDIS_OPTIONS["socket_timeout"] / 100)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(exceptions.TimeoutError):
        connect(f"redis://127.0.0.1:{silent.getsockname()[1]}/0")


def test_the_certificate_of_redis_is_checked(tmp_path):
    certificate = self_signed(tmp_path, "redis")
    with receiving(certificate) as server:
        with pytest.raises(exceptions.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(f"rediss://127.0.0.1:{server.server_port}/0")
        with pytest.raises(exceptions.ConnectionError, match="Hostname mismatch"):
            connect(f"rediss://localhost:{server.server_port}/0?ssl_ca_certs={certificate[0]}")
