import socket
import threading
import time

import pytest

from controlplane.http.outbound import Exchange, Silence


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
