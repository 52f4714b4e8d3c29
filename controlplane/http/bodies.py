"""Keeps cheroot from reading more of a request's body than a limit, however the body is framed."""

import io
import json
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from cheroot import wsgi
from cheroot.errors import MaxSizeExceeded
from cheroot.server import ChunkedRFile, SizeCheckWrapper

#: Closing on a client that is still sending would reset the connection, and it would never see the refusal.
LINGER_S = 2.0
_BLOCK = 2**16


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, code: str, detail: str) -> None:
        self.status, self.code, self.detail = status, code, detail


def limit_bodies(server: wsgi.Server, mebibytes: int) -> None:
    """The application sees every body with a true `CONTENT_LENGTH`, which Django needs, and never waits for one."""
    server.gateway = type("Gateway", (_BoundedGateway,), {"most": mebibytes * 2**20})


class _BoundedGateway(wsgi.Gateway_10):
    most: int
    req: Any

    def respond(self) -> None:
        try:
            if self.req.chunked_read:
                body = self._chunks()
            elif self.req.rfile.remaining < 0:
                raise _malformed("Content-Length is negative.")
            elif self.req.rfile.remaining > self.most:
                raise self._too_large()
            else:
                declared, body = self.req.rfile.remaining, self.req.rfile.read()
                if len(body) < declared:
                    raise _malformed("The body is shorter than its Content-Length.")
        except _Refusal as refusal:
            self._refuse(refusal)
        else:
            self.env |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
            super().respond()

    def _chunks(self) -> bytes:
        # The inner limit is for a chunk's size line and the trailers, which cheroot would read to any length.
        framed = self.most + _BLOCK
        chunks: Any = ChunkedRFile(SizeCheckWrapper(self.req.conn.rfile, framed), framed)
        body = bytearray()
        try:
            while block := chunks.read(_BLOCK):
                body += block
            while chunks.rfile.readline().strip():
                pass
        except ValueError:
            raise _malformed("The body is not in valid chunks.") from None
        except (MaxSizeExceeded, OSError) as error:
            if isinstance(error, OSError) and "Too Large" not in str(error):
                raise
            raise self._too_large() from None
        if len(body) > self.most:
            raise self._too_large()
        return bytes(body)

    def _too_large(self) -> _Refusal:
        detail = f"The body is larger than {self.most // 2**20} MiB."
        return _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", detail)

    def _refuse(self, refusal: _Refusal) -> None:
        kind, text = "text/plain", refusal.detail
        if self.env["PATH_INFO"].startswith("/api/"):
            kind, text = "application/json", json.dumps({"code": refusal.code, "detail": text, "fields": {}})
        self.req.close_connection = True
        headers = [("Content-Type", kind), ("Content-Length", str(len(text)))]
        self.start_response(f"{refusal.status.value} {refusal.status.phrase}", headers)(text.encode())
        connection, deadline = self.req.conn.socket, time.monotonic() + LINGER_S
        with suppress(OSError):
            connection.settimeout(LINGER_S)
            while time.monotonic() < deadline and connection.recv(_BLOCK):
                pass


def _malformed(detail: str) -> _Refusal:
    return _Refusal(HTTPStatus.BAD_REQUEST, "bad_request", detail)
