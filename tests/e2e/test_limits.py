"""Each limit in docs/tasks/secure.md, on real processes whose memory is capped far below what the input takes."""

import http.client
import json
import re
import resource
import ssl
import subprocess
from contextlib import closing
from itertools import repeat
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

from tests.support.apiserver import ApiServer
from tests.support.processes import PUMICE, Process, environment, fetch
from tests.support.submissions import job_document
from tests.support.tools import free_port

pytestmark = pytest.mark.real

MIB, HUGE = 2**20, 2**34
JOBS, JSON, YAML, FORM = "/api/v1/jobs/", "application/json", "application/yaml", "application/x-www-form-urlencoded"
BOMBS = {
    "deep JSON": ("[" * 50_000 + "]" * 50_000, "nested more than 100 levels"),
    "deep YAML": ("- " * 50_000 + "x", "nested more than 100 levels"),
    "aliases of aliases": (
        "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(12)),
        "more than 1,000,000 values",
    ),
    "aliases of a long text": (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 30_000}]", "more than 16,000,000 characters"),
    "a long number": ("a: " + "1" * 200_000, "more than 100 characters"),
}
bombs = pytest.mark.parametrize(("text", "said"), BOMBS.values(), ids=BOMBS)


def capped(mebibytes):
    """Threads' stacks and the maths library's buffers count too, so they are kept the same on any machine."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_STACK, (8 * MIB,) * 2)

    return {"preexec_fn": cap, "env": environment(OPENBLAS_NUM_THREADS="1", PUMICE_REQUEST_RATE="20")}


class Door(NamedTuple):
    port: int
    headers: dict
    tls: ssl.SSLContext | None = None

    def send(self, path, body=b"", kind=JSON, method="POST", **headers):
        """A body that is an iterator goes in chunks, unless a header says how it is framed."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        if self.tls:
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=30, context=self.tls)
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(connection):
            connection.request(method, path, body, {"Content-Type": kind} | self.headers | given)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers


@pytest.fixture(scope="module")
def api_server():
    """Its own, since the webhooks stay registered."""
    with ApiServer() as server:
        yield server


@pytest.fixture(scope="module")
def doors(tmp_path_factory, api_server):
    folder, port, webhook_port = tmp_path_factory.mktemp("limits"), free_port(), free_port()
    flags = ["--kubeconfig", api_server.kubeconfig, "--webhook-url", f"https://127.0.0.1:{webhook_port}"]
    with Process([*PUMICE, "up", "--data-dir", folder, "--port", port, *flags], folder / "log", **capped(1536)) as up:
        up.wait_ready(port)
        token = subprocess.check_output([*PUMICE, "token", "--data-dir", folder], env=environment(), text=True).strip()
        csrf = {"Cookie": f"pumice_csrf={'a' * 32}", "X-CSRFToken": "a" * 32}
        signed_in = Door(port, csrf).send(re.search(r"/sign-in/\S+", up.output)[0], "skip=1", FORM)[2]
        cookies = dict(each.split(";")[0].split("=") for each in signed_in.get_all("Set-Cookie"))
        session = {"Cookie": "; ".join(map("=".join, cookies.items())), "X-CSRFToken": cookies["pumice_csrf"]}
        yield {
            "rest": Door(port, {"Authorization": f"Bearer {token}"}),
            "pages": Door(port, session),
            "probes": Door(port, {}),
            "admission": Door(webhook_port, {}, ssl._create_unverified_context()),
        }
        assert "Traceback" not in up.output, up.output


@pytest.fixture(autouse=True)
def serves_afterwards(doors):
    yield
    review = {"request": {"uid": "1", "kind": {"group": "", "version": "v1", "kind": "Pod"}, "operation": "CREATE"}}
    assert doors["admission"].send("/validate", iter([json.dumps(review).encode()]))[0] == 403
    assert fetch(doors["pages"].port, "/readyz")[0] == 200


@pytest.mark.parametrize(
    ("door", "path", "most"),
    [("rest", JOBS, 1), ("pages", "/jobs/new/", 1), ("probes", "/healthz", 1), ("admission", "/validate", 7)],
)
def test_a_large_body_is_refused_however_it_is_framed(doors, door, path, most):
    chunked = {"Transfer_Encoding": "chunked"}
    for body, headers in [
        (b"x" * (most * MIB + 1), {}),
        (b"", {"Content_Length": HUGE}),
        (repeat(b"x" * MIB, most + 1), {}),
        (f"{HUGE:x}\r\n", chunked),
        (b"0" * (most + 1) * MIB, chunked),
        (b"0\r\n" + b"Trailer: " + b"x" * (most + 1) * MIB, chunked),
    ]:
        status, text, _ = doors[door].send(path, body, **headers)
        assert status == 413 and f"larger than {most} MiB" in text, (headers, status, text)
    assert doors[door].send(path, b"no size\r\n", **chunked)[0] == 400
    assert doors[door].send(path, Content_Length=-1)[0] == 400
    assert doors[door].send(path, Padding="x" * 2**16)[0] == 413


def test_rest_reads_a_body_in_chunks_and_has_tighter_limits(doors):
    send = doors["rest"].send
    assert send("/api/v1/tokens/", iter([b'{"name":', b'"chunked"}']))[0] == 201
    assert "256 KiB" in send(JOBS, json.dumps(job_document(name="x" * 2**18)))[1]
    assert "32 levels" in send("/api/v1/tokens/", '{"name":' + "[" * 100_000)[1]


@bombs
def test_a_manifest_that_would_grow_is_refused_by_rest_and_pages(doors, text, said):
    status, answer, _ = doors["rest"].send(JOBS, text, YAML)
    assert status == 400 and said in answer
    assert said in doors["pages"].send("/jobs/new/?as=yaml", urlencode({"manifest": text}), FORM)[1]


def test_admission_refuses_deep_nesting(doors):
    status, text, _ = doors["admission"].send("/validate", '{"request":{"object":{"a":' + "[" * 6 * MIB)
    assert status == 400 and "not an AdmissionReview" in text


def simulate(path):
    done = subprocess.run([*PUMICE, "simulate", path], capture_output=True, text=True, timeout=120, **capped(400))
    assert "Traceback" not in done.stderr, done.stderr
    return done


@bombs
def test_a_file_that_would_grow_is_refused(tmp_path, text, said):
    (tmp_path / "in.yaml").write_text(text)
    assert said in simulate(tmp_path / "in.yaml").stderr


def test_what_looks_like_a_long_number_in_base_60_is_text(tmp_path):
    (tmp_path / "in.yaml").write_text("apiVersion: v1\nkind: Node\nmetadata: {name: n}\nspec: " + "1:" * 100_000 + "1")
    assert "spec: expected a mapping, not text" in simulate(tmp_path / "in.yaml").stderr


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "in.yaml").open("wb") as file:
        file.truncate(HUGE)
    assert "larger than the limit of 512 MiB" in simulate(tmp_path / "in.yaml").stderr


def test_a_caller_who_asks_too_fast_is_told_to_wait(doors):
    """Last, since it uses the admin's allowance up."""
    for door, path in (("rest", "/api/v1/jobs/a/b/why/"), ("pages", "/jobs/a/b/remedy/")):
        answers = (doors[door].send(path, method="GET") for _ in range(3000))
        _, text, headers = next(each for each in answers if each[0] == 429)
        assert "20 a second" in text and int(headers["Retry-After"]) >= 1
    assert fetch(doors["pages"].port, "/sign-in/")[0] == 200
