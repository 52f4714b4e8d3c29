import socket
import threading
import time

import pytest

from controlplane.http.outbound import Exchange, Silence
from tests.support.receiver import receiving


def test_hangs_up_on_a_server_whose_headers_trickle_in():
    hung_up = threading.Event()

    def trickle():
        with listener.accept()[0] as client:
            try:
                client.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while True:
                    client.sendall(b"a")
                    time.sleep(0.01)
            except OSError:
                hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        with pytest.raises(Silence, match="did not answer"):
            Exchange(f"http://127.0.0.1:{listener.getsockname()[1]}/", 0.5, max_bytes=0, headers={}).reply()
        assert hung_up.wait(10)


def test_what_leaves_the_site_goes_by_the_proxy_unless_exempt(monkeypatch):
    with receiving() as proxy, receiving() as near:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:secret@"))
        monkeypatch.setenv("NO_PROXY", "other.invalid")
        for url in ("http://hooks.invalid/far", f"{near.url}/near"):
            Exchange(url, 10, max_bytes=0, headers={}, body=b"{}", egress=True).reply()

    [(path, headers, _)] = proxy.requests
    assert (path, headers["Proxy-Authorization"]) == ("http://hooks.invalid/far", "Basic bWU6c2VjcmV0")
    assert [path for path, *_ in near.requests] == ["/near"]
