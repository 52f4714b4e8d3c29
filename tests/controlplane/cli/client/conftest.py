import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli import main
from controlplane.cli.client import jobs, logs, submitted


@pytest.fixture(autouse=True)
def no_login(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("PUMICE_SERVER", "PUMICE_TOKEN", "PUMICE_KUBECONFIG"):
        monkeypatch.delenv(name, raising=False)
    for module, pause in ((jobs, "WATCH_S"), (logs, "POLL_S"), (submitted, "POLL_S"), (submitted, "GLANCE_S")):
        monkeypatch.setattr(module, pause, 0)


@pytest.fixture
def server(monkeypatch):
    """`answers` has a list for each route: bodies, or pairs of a status and a body. The last one is repeated."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            route, token = url.path.removeprefix("/api/v1/"), self.headers["Authorization"].removeprefix("Bearer ")
            query = dict(parse_qsl(url.query))
            stub.asked.append(SimpleNamespace(route=route, query=query, body=yaml.safe_load(sent), token=token))
            left = stub.answers.get(route, [(404, {"detail": f"There is no {route}."})])
            answer = left.pop(0) if len(left) > 1 else left[0]
            status, body = answer if isinstance(answer, tuple) else (200, answer)
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as stub:
        stub.asked, stub.answers, stub.url = [], {}, f"http://127.0.0.1:{stub.server_port}"
        stub.sent = lambda route: [each for each in stub.asked if each.route == route]
        monkeypatch.setenv("PUMICE_SERVER", stub.url)
        monkeypatch.setenv("PUMICE_TOKEN", "from-env")
        threading.Thread(target=stub.serve_forever, args=(0.01,), daemon=True).start()
        yield stub
        stub.shutdown()


@pytest.fixture
def pumice():
    return lambda *words, **options: CliRunner().invoke(main, words, catch_exceptions=False, **options)
