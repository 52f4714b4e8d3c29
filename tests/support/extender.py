"""A scheduler extender on a local port."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Service:
    """`answers` has, by verb, a function from the request to a JSON value, to bytes or to an HTTP status."""

    def __init__(self, **answers):
        self.answers, self.heard = answers, []
        self.url = "http://127.0.0.1"
        self.over = threading.Event()

    def answer(self, path, body):
        verb, request = path.rpartition("/")[2], json.loads(body)
        self.heard.append((verb, request))
        reply = self.answers[verb](request)
        return reply if isinstance(reply, bytes | int) else json.dumps(reply).encode()

    def plugin(self, **arguments):
        given = {"urlPrefix": self.url, **{f"{verb}Verb": verb for verb in self.answers}, **arguments}
        return {"name": "extender", "arguments": {f"extender.{key}": value for key, value in given.items()}}


@contextmanager
def serving(**answers):
    service = Service(**answers)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            reply = service.answer(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            status, body = (reply, b"") if isinstance(reply, int) else (200, reply)
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        service.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            service.over.set()
            server.shutdown()
