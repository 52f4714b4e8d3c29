"""A door to the test's own API server, on loopback, that spoils some of the answers."""

import http.client
import json
import socket
import ssl
import threading
from collections import Counter
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.apiserver import write_kubeconfig


class Reply(NamedTuple):
    """A fault: the next `times` requests that have `path` in theirs get `status`, or for 0 no answer at all."""

    status: int
    #: "write", "read" or "watch". A watch that is open is ended with the status first.
    target: str
    path: str = ""
    applied: bool = False
    times: int = 1
    #: As a gateway with no backend answers: in plain text, and without the API server's headers.
    foreign: bool = False

    def __str__(self):
        what = f"{self.status or 'no answer'}{' from a proxy' * self.foreign}"
        return f"{what} to a {self.target}{' that was applied' * self.applied}"


class Faults:
    """What is armed, for all doors. A fault counts when its first reply has been sent."""

    def __init__(self):
        self.delivered = Counter()
        self._armed = []
        self._lock = threading.Lock()

    def arm(self, reply):
        with self._lock:
            self._armed.append([reply, 0])

    def disarm(self):
        with self._lock:
            self._armed.clear()

    def take(self, target, path):
        with self._lock:
            for entry in self._armed:
                reply, sent = entry
                # Leases are asked for so often that they would use up every fault.
                if reply.target == target and reply.path in path and ("/leases" not in path or reply.path):
                    self.delivered[str(reply)] += not sent
                    entry[1] += 1
                    if entry[1] == reply.times:
                        self._armed.remove(entry)
                    return reply
        return None


class Door(ThreadingHTTPServer):
    """A context manager. `writes` has each write that came in, but for those to Leases."""

    request_queue_size = 128

    def __init__(self, api, faults, kubeconfig):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.faults, self.writes, self.watches = faults, [], {}
        #: A connection from an earlier era stays open, but carries nothing.
        self.era = 0
        self.kubeconfig = write_kubeconfig(kubeconfig, {"server": f"http://127.0.0.1:{self.server_port}"}, {})
        self._port = urlsplit(api.server["server"]).port
        self._tls = ssl.create_default_context(cafile=api.server["certificate-authority"])
        self._tls.load_cert_chain(api.client_certificate, api.client_key)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls)

    def silence(self):
        self.era += 1

    def end_watches(self, path):
        for handler, upstream in self.watches.copy().items():
            if path in handler.path:
                with suppress(OSError):
                    socket.socket.shutdown(upstream, socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self._era = self.server.era
        with closing(self.server.connect()) as self._upstream, suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, *_):
        pass

    def _relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._swallow_if_silenced()
        target = "write" if self.command != "GET" else "watch" if "watch=true" in self.path else "read"
        if target == "write" and "/leases" not in self.path:
            self.server.writes.append(f"{self.command} {self.path}")
        fault = self.server.faults.take(target, self.path)
        audit = ""
        if not fault or fault.applied:
            self._upstream.request(self.command, self.path, body, {"Content-Type": self.headers["Content-Type"]})
            sock, answer = self._upstream.sock, self._upstream.getresponse()
            if target == "watch" and answer.status == 200:
                return self._stream(sock, answer)
            status, body = answer.status, answer.read()
            audit = f"Audit-Id: {answer.headers['Audit-Id']}\r\n"
        if fault:
            status = fault.status
            body = json.dumps({"kind": "Status", "code": status, "message": f"injected: {fault}"}).encode()
            if fault.foreign:
                audit, body = "", b"404 page not found\n"
        self._swallow_if_silenced()
        if not status:
            raise ConnectionAbortedError
        head = f"HTTP/1.1 {status} -\r\n{audit}Retry-After: 1\r\nContent-Length: {len(body)}\r\n\r\n"
        return self.wfile.write(head.encode() + body)

    do_GET = do_POST = do_PATCH = do_DELETE = _relay

    def _swallow_if_silenced(self):
        if self._era != self.server.era:
            self.rfile.read()
            raise ConnectionAbortedError

    def _stream(self, sock, answer):
        self.close_connection = True
        self.server.watches[self] = sock
        try:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while piece := answer.read1():
                self._swallow_if_silenced()
                self.wfile.write(piece)
            self._swallow_if_silenced()
        finally:
            del self.server.watches[self]
