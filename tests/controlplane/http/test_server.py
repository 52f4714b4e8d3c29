"""Slow clients and stopping, for the server of the pages and that of admission alike."""

import select
import socket
import ssl
import threading
from contextlib import ExitStack, closing
from http.client import HTTPResponse

import pytest

from controlplane.admission import Admission
from controlplane.admission import server as admission
from controlplane.cli import process
from controlplane.http import server
from tests.support.tools import free_port
from tests.support.waiting import eventually

GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"


class Site:
    def __init__(self):
        self.port, self.tls, self.serving = free_port(), None, ExitStack()
        self.entered, self.proceed, self.abandoned = threading.Event(), threading.Event(), threading.Event()

    def __call__(self, environ, start_response):
        start_response("200 OK", [])
        if environ["PATH_INFO"] == "/held":
            self.entered.set()
            self.proceed.wait(30)
        try:
            while environ["PATH_INFO"] == "/endless":
                yield bytes(2**16)
        finally:
            self.abandoned.set()
        yield b"done"

    def dial(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def send(self, request):
        client = self.tls.wrap_socket(self.dial(), server_hostname="127.0.0.1") if self.tls else self.dial()
        client.sendall(request)
        return client


def answer(client):
    with closing(HTTPResponse(client)) as response:
        response.begin()
        return response.status, response.read()


@pytest.fixture(params=["web", "admission"])
def site(request, sandbox, tmp_path, monkeypatch):
    site = Site()
    if request.param == "web":
        site.serving.enter_context(process.serving(site, "127.0.0.1", site.port))
    else:
        monkeypatch.setattr(admission, "Webhooks", lambda *_: site)
        serving = admission.AdmissionServer(
            sandbox, Admission(sandbox), url=f"https://127.0.0.1:{site.port}", data_dir=tmp_path
        )
        serving.start()
        site.serving.callback(serving.stop)
        site.tls = ssl.create_default_context(cafile=tmp_path / "admission-ca.pem")
    with site.serving:
        yield site


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\nX: ", b"POST / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"])
def test_a_request_that_trickles_in_times_out(site, monkeypatch, start):
    monkeypatch.setattr(server, "CLIENT_S", 0.5)
    with site.send(start) as client:
        client.settimeout(0.05)

        def trickle():
            try:
                return client.recv(12)
            except TimeoutError:
                client.sendall(b"a")

        assert eventually(trickle) == b"HTTP/1.1 408"


def test_a_client_that_does_not_take_its_answer_is_dropped(site, monkeypatch):
    monkeypatch.setattr(server, "CLIENT_S", 0.5)
    with site.send(GET.replace(b"/", b"/endless", 1)):
        assert site.abandoned.wait(30)


def test_silent_connections_take_no_thread(site):
    with ExitStack() as stack:
        silent = [stack.enter_context(site.dial()) for _ in range(40)]

        with site.send(GET) as client:
            assert answer(client) == (200, b"done")
        assert not select.select(silent, [], [], 0)[0]


def test_a_request_in_hand_is_answered_before_the_stop(site):
    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", site.port))

    with site.send(GET.replace(b"/", b"/held", 1)) as client:
        assert site.entered.wait(30)
        stopping = threading.Thread(target=site.serving.close)
        stopping.start()
        eventually(refuses)
        assert stopping.is_alive()

        site.proceed.set()

        assert answer(client) == (200, b"done")
        stopping.join()
