"""A link that writes its requests and reads its answers itself.

`http.client` parses headers with the e-mail package and sends a body apart from its head, which is most of what a bind
would cost this process. `benchmarks/api_client.py` measures the two side by side.
"""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from controlplane.cluster.kubernetes.access import Access, Credentials
from controlplane.cluster.kubernetes.link import BUFFER, Head, Link

_MAX_LINE = 64 * 1024
_MAX_HEADERS = 200


class Wire(Link):
    def __init__(self, access: Access, credentials: Credentials, timeout: float) -> None:
        super().__init__(access, credentials, timeout)
        self._reader = io.BufferedReader(self._socket.makefile("rb", 0), BUFFER)
        #: Those of the last answer. Names are in lower case.
        self._headers: dict[bytes, bytes] = {}

    def exchange(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Head:
        self.idle_since = None
        fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        self._socket.sendall(f"{method} {target} HTTP/1.1\r\n{fields}\r\n".encode() + body)
        line = self._line()
        if not (line.startswith(b"HTTP/1.") and line[9:12].isdigit()):
            raise ConnectionError("the answer is not HTTP")
        self._headers.clear()
        for _ in range(_MAX_HEADERS):
            name, colon, value = self._line().partition(b":")
            if not colon:
                self.heard_at = time.monotonic()
                retry_after = self._headers.get(b"retry-after", b"").decode("latin-1")
                return Head(int(line[9:12]), retry_after, b"audit-id" in self._headers)
            self._headers[name.lower()] = value.strip()
        raise ConnectionError("the answer has too many headers")

    def body(self) -> Iterator[bytes]:
        if b"transfer-encoding" in self._headers:
            while size := _number(self._line().partition(b";")[0], 16):
                yield self._exactly(size)
                self._line()
            while self._line().strip():
                pass
        elif b"content-length" in self._headers:
            yield self._exactly(_number(self._headers[b"content-length"], 10))
        else:
            yield from iter(lambda: self._reader.read1(BUFFER), b"")
            return
        if self._headers.get(b"connection", b"").lower() != b"close":
            self.idle_since = time.monotonic()

    def close(self) -> None:
        self._reader.close()
        super().close()

    def _line(self) -> bytes:
        line = self._reader.readline(_MAX_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionError("the connection was closed")
        return line

    def _exactly(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError("the connection was closed in the middle of an answer")
        return data


def _number(text: bytes, base: int) -> int:
    with suppress(ValueError):
        if 0 <= (number := int(text, base)) < 2**32:
            return number
    raise ConnectionError("the answer has a bad length")
