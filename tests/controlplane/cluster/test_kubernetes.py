"""What only the Kubernetes adapter does: configs, credentials and a server that misbehaves."""

import json
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
from base64 import b64encode
from contextlib import closing, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

from controlplane.cluster import connection
from controlplane.cluster.guard import Fenced, FencedCluster
from controlplane.cluster.kubernetes import KubernetesCluster, access, adapter, sign_in
from controlplane.cluster.port import ClusterError, Gone, NotFound, Refused, Unavailable
from scheduler.manifests.kinds import LEASE, NAMESPACE, POD
from tests.support.apiserver import self_signed, write_kubeconfig

HANG_UP = b""
SILENCE = b" "
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def answer(status=200, body="{}", header="X: y"):
    return f"HTTP/1.1 {status} Any\r\n{header}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def chunks(*pieces):
    return STREAM + b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


class Scripted(StreamRequestHandler):
    """Gives the server's next answer to each request. Asked to CONNECT, it plays both proxy and server."""

    def setup(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"C":
            self.server.tunnels.append(self.request.recv(4096).decode())
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.server.connections.append(self.request)
        super().setup()

    def handle(self):
        while line := self.rfile.readline():
            headers = dict(each.decode().strip().split(": ", 1) for each in iter(self.rfile.readline, b"\r\n"))
            self.rfile.read(int(headers["Content-Length"]))
            self.server.requests.append(headers | {"line": line.decode()})
            if (reply := self.server.answers.pop(0)) == HANG_UP:
                return
            if reply != SILENCE:
                self.wfile.write(reply)

    def finish(self):
        super().finish()
        self.request.close()


class Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Scripted)
        self.answers, self.requests, self.connections, self.tunnels, self.clusters = [], [], [], [], []
        self.folder, self.port = folder, self.server_address[1]
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*self_signed(folder, "ca"))

    def config(self, user=None, **cluster):
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "ca.crt"} | cluster
        return write_kubeconfig(self.folder / "config", cluster, user or {"token": "secret"})

    def connect(self, *answers, user=None, **cluster):
        self.answers += answers
        self.clusters.append(KubernetesCluster(self.config(user, **cluster)))
        return self.clusters[-1]

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()
        for cluster in server.clusters:
            cluster.close()


def get(cluster):
    return cluster.get(NAMESPACE, "", "default")


def bind(cluster):
    cluster.bind("ns", "pod", "uid", "node")


def test_a_connection_is_kept_until_the_server_closes_it(server):
    cluster = server.connect(*[answer(201)] * 3)
    bind(cluster)
    bind(cluster)
    assert len(server.connections) == 1
    with suppress(OSError):
        socket.socket.shutdown(server.connections[0], socket.SHUT_RDWR)

    bind(cluster)

    assert (len(server.connections), len(server.requests)) == (2, 3)


def test_a_read_is_repeated_after_a_hang_up(server):
    cluster = server.connect(answer(), HANG_UP, answer(body='{"a": 1}'))
    assert [get(cluster), get(cluster)] == [{}, {"a": 1}]


@pytest.mark.parametrize("failure", [HANG_UP, answer(500), answer(502, "<h1>Bad gateway</h1>"), b"nonsense\r\n"])
def test_a_write_that_may_have_applied_is_not_repeated(server, failure):
    cluster = server.connect(answer(), failure, answer())
    bind(cluster)
    with pytest.raises(Unavailable):
        bind(cluster)
    assert len(server.requests) == 2


def test_a_throttled_write_is_repeated_but_not_for_ever(server):
    throttled = answer(429, header="Retry-After: 0")
    cluster = server.connect(throttled, throttled, answer(201), *[throttled] * 20)
    bind(cluster)
    with pytest.raises(Unavailable):
        bind(cluster)
    assert len(server.requests) == 3 + adapter.MAX_TRIES


def test_a_watch_joins_split_events_and_reports_410(server):
    first, second = b'{"type":"ADDED","object":{"a":1}}\n{"type":"BOOK', b'MARK","object":{}}\n'
    cluster = server.connect(chunks(first, second, b'{"type":"ERROR","object":{"code":410}}\n'))
    events = iter(cluster.watch(POD, "7"))

    assert [(e.type, bytes(e.object)) for e in (next(events), next(events))] == [
        ("ADDED", b'{"a":1}'),
        ("BOOKMARK", b"{}"),
    ]
    with pytest.raises(Gone):
        next(events)
    assert "resourceVersion=7&allowWatchBookmarks=true&timeoutSeconds=" in server.requests[0]["line"]


def test_a_silent_watch_ends_so_that_it_is_begun_again(server, monkeypatch):
    monkeypatch.setattr(adapter, "WATCH_SILENCE_S", 0.2)

    assert list(server.connect(STREAM).watch(POD, "7")) == []


def test_a_rejected_token_is_read_again_once(server, tmp_path):
    (tmp_path / "token").write_text("old\n")
    cluster = server.connect(answer(401), answer(), answer(401), answer(401), user={"tokenFile": "token"})
    (tmp_path / "token").write_text("new\n")

    get(cluster)

    assert [request["Authorization"] for request in server.requests] == ["Bearer old", "Bearer new"]
    with pytest.raises(Refused, match="did not accept the credentials"):
        get(cluster)


def test_a_credential_plugin_signs_in(server):
    version = "client.authentication.k8s.io/v1"
    output = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "issued"}})
    get(server.connect(answer(), user={"exec": {"apiVersion": version, "command": "echo", "args": [output]}}))
    assert server.requests[0]["Authorization"] == "Bearer issued"


@pytest.mark.parametrize(("expiry", "runs"), [("2999-01-01T00:00:00Z", 1), ("2000-01-01T00:00:00Z", 3)])
def test_a_plugin_runs_again_only_once_its_token_has_expired(server, tmp_path, monkeypatch, expiry, runs):
    monkeypatch.setattr(access, "REFRESH_S", -1)
    output = {"apiVersion": "v1", "kind": "ExecCredential", "status": {"token": "a", "expirationTimestamp": expiry}}
    plugin = {"apiVersion": "v1", "command": "sh", "args": ["-c", 'echo run >>runs; echo "$0"', json.dumps(output)]}
    cluster = server.connect(answer(), answer(), user={"exec": plugin})
    get(cluster)
    get(cluster)
    assert (tmp_path / "runs").read_text().count("run") == runs


def test_a_token_file_wins_over_a_token_and_is_read_again_in_time(server, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("old")
    cluster = server.connect(answer(), user={"token": "stale", "tokenFile": "token"})
    (tmp_path / "token").write_text("new")
    monkeypatch.setattr(access, "REFRESH_S", -1)
    get(cluster)
    assert server.requests[0]["Authorization"] == "Bearer new"


@pytest.mark.parametrize("content", ["", " \n"])
def test_an_empty_token_file_is_refused(server, tmp_path, content):
    (tmp_path / "token").write_text(content)

    with pytest.raises(ClusterError, match="its tokenFile token is empty"):
        server.connect(user={"tokenFile": "token"})


def test_a_token_that_is_no_string_is_refused(server):
    with pytest.raises(ClusterError, match="token must be a string"):
        server.connect(user={"token": ["secret"]})


def test_an_inline_key_is_left_in_no_file(server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    monkeypatch.setattr(access, "REFRESH_S", -1)
    scratch.mkdir()
    certificate, key = (b64encode(file.read_bytes()).decode() for file in self_signed(tmp_path, "me"))
    get(server.connect(answer(), user={"client-certificate-data": certificate, "client-key-data": key}))
    assert list(scratch.iterdir()) == []


def test_the_first_kubeconfig_to_name_a_context_wins(server, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    (tmp_path / "later").write_text("current-context: other")
    first = server.config(server=f"127.0.0.1:{server.port}")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'empty'}:{first}:{tmp_path / 'later'}")
    server.answers.append(answer())
    with closing(KubernetesCluster()) as cluster:
        get(cluster)
    assert server.requests[0]["Authorization"] == "Bearer secret"


def test_the_official_client_is_not_imported_until_there_is_a_cluster_to_sign_in_to():
    script = "import sys, controlplane.cli.up; print('kubernetes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


@pytest.mark.parametrize("call", [get, bind])
def test_an_answer_that_breaks_off_is_no_answer(server, call):
    with pytest.raises(Unavailable, match="Cannot reach"):
        call(server.connect(STREAM + b"nonsense\r\n"))


@pytest.mark.parametrize("call", [get, bind])
def test_a_proxy_is_tunnelled_through(server, call):
    call(server.connect(answer(), **{"proxy-url": f"http://me:pw@127.0.0.1:{server.port}"}))
    assert f"Basic {b64encode(b'me:pw').decode()}" in server.tunnels[0]
    assert "secret" not in server.tunnels[0]


def test_a_server_with_another_certificate_is_sent_nothing(server, tmp_path):
    self_signed(tmp_path, "other")
    with pytest.raises(Unavailable, match="certificate verify failed"):
        get(server.connect(answer(), **{"certificate-authority": "other.crt"}))
    assert server.requests == []


def test_a_pod_uses_its_service_account(server, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("pods")
    monkeypatch.setattr(sign_in, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    server.answers.append(answer())
    with closing(KubernetesCluster()) as cluster:
        get(cluster)
    assert server.requests[0]["Authorization"] == "Bearer pods"


def test_services_connect_from_the_environment_unless_given_a_cluster(server, sandbox, monkeypatch):
    monkeypatch.setattr(connection, "_cluster", None)
    monkeypatch.setenv("PUMICE_KUBECONFIG", str(server.config()))
    assert connection.current_cluster() is connection.current_cluster()
    assert not connection.current_cluster().is_sandbox
    connection.use_cluster(sandbox)
    assert connection.current_cluster() is sandbox


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "no current-context"),
        ("a: [\ntoken: secret", "not valid YAML at line"),
        ("- a", "expected object"),
        ("current-context: gone", "no context named 'gone'"),
        ({"server": "ftp://x"}, "the server must be an address"),
        ({"server": 1}, r"clusters\[test\].server"),
        ({"certificate-authority": "lost.crt"}, "No such file or directory: .*lost.crt"),
        ({"certificate-authority-data": "bm9wZQ=="}, "certificate or key is not valid"),
        ({"insecure-skip-tls-verify": "false"}, "insecure-skip-tls-verify"),
        ({"user": {"token": "secret", "as": "root"}}, "impersonation"),
        ({"user": {"token": "secret", "tokenFile": "lost"}}, "No such file or directory: .*lost"),
        ({"proxy-url": "socks5://me:secret@127.0.0.1"}, "the proxy must be an address like http://"),
        ({"user": {"token": "secret\nX: y"}}, "the token has characters"),
        ({"user": {"exec": {"apiVersion": "v1", "command": "false"}}}, "plugin gave no token"),
    ],
)
def test_a_bad_kubeconfig_is_explained_in_one_line(server, tmp_path, content, cause):
    file = server.config(**content) if isinstance(content, dict) else tmp_path / "config"
    if isinstance(content, str):
        file.write_text(content)

    with pytest.raises(ClusterError, match=f"^Cannot use the kubeconfig {file}: .*{cause}") as error:
        KubernetesCluster(file)

    assert "\n" not in str(error.value) and "secret" not in str(error.value)


@pytest.mark.real
def test_a_client_certificate_signs_in(api_server, tmp_path):
    user = {
        "client-certificate": str(api_server.client_certificate),
        "client-key-data": b64encode(api_server.client_key.read_bytes()).decode(),
    }
    with closing(KubernetesCluster(write_kubeconfig(tmp_path / "config", api_server.server, user))) as cluster:
        assert get(cluster)["status"]["phase"] == "Active"


@pytest.mark.parametrize(
    ("first", "write"),
    [
        pytest.param(answer(429, header="Retry-After: 0"), bind, id="sent again after a 429"),
        pytest.param(answer(), lambda cluster: cluster.evict("ns", "pod", "uid", reason="A", message="B"), id="evict"),
    ],
)
def test_a_write_stops_between_its_requests_if_the_lease_has_gone(server, first, write):
    cluster = FencedCluster(server.connect(first, answer()), may_write=lambda: not server.requests)

    with pytest.raises(Fenced):
        write(cluster)

    assert len(server.requests) == 1


def test_an_authority_need_not_be_a_root(server):
    server.tls.load_cert_chain(*self_signed(server.folder, "ca", issuer="CN=A root that is not given"))

    assert get(server.connect(answer())) == {}


@pytest.mark.parametrize("call", [get, bind])
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (answer(404, '{"kind": "Status", "code": 404}'), NotFound),
        (answer(404, "404 page not found", "Audit-Id: 1"), NotFound),
        (answer(404, "404 page not found"), Unavailable),
        (answer(404, '{"message": "no Route matched"}'), Unavailable),
    ],
)
def test_only_the_api_server_can_say_that_something_does_not_exist(server, call, reply, error):
    with pytest.raises(error):
        call(server.connect(reply))


def test_a_lease_call_that_meets_silence_gives_up_every_connection_as_silent(server, monkeypatch):
    monkeypatch.setattr(adapter, "LEASE_TIMEOUT_S", 0.5)
    cluster = server.connect(STREAM, answer(), answer(), SILENCE, answer())
    watch = cluster.watch(POD, "1")
    bind(cluster)
    get(cluster)

    with pytest.raises(Unavailable, match="timed out"):
        cluster.get(LEASE, "kube-system", "pumice-scheduler")

    with pytest.raises(Unavailable):
        list(watch)
    bind(cluster)
    assert len(server.connections) == 4


def page(items, version, token=""):
    return answer(body=json.dumps({"metadata": {"resourceVersion": version, "continue": token}, "items": items}))


EXPIRED = answer(410, '{"kind": "Status", "reason": "Expired", "metadata": {"continue": "inconsistent"}}')


def test_a_list_is_read_in_pages_past_an_empty_one(server):
    cluster = server.connect(page([1, 2], "7", "a="), page([], "7", "b"), page([3], "7"))

    listing = cluster.list(POD, labels="x")

    assert ([bytes(each) for each in listing.items], listing.version) == ([b"1", b"2", b"3"], "7")
    assert [each["line"].split()[1] for each in server.requests] == [
        f"/api/v1/pods?labelSelector=x&limit=500{more}" for more in ("", "&continue=a%3D", "&continue=b")
    ]


def test_a_list_whose_token_expires_is_begun_again_but_not_for_ever(server):
    cluster = server.connect(page([1], "7", "a"), EXPIRED, page([2], "9", "b"), page([3], "9"))
    listing = cluster.list(POD)
    assert ([bytes(each) for each in listing.items], listing.version) == ([b"2", b"3"], "9")

    server.answers += [page([1], "7", "a"), EXPIRED] * 5
    with pytest.raises(Unavailable, match="list of pods expired"):
        cluster.list(POD)
