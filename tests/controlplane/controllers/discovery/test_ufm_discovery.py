import pytest

from controlplane.controllers.discovery import ufm_client
from controlplane.controllers.discovery.config import SecretRef, UfmSource
from controlplane.controllers.discovery.ufm_client import fetch_ports
from controlplane.http.outbound import ExchangeFailed
from scheduler.manifests.kinds import HYPER_NODE, SECRET
from tests.support.apiserver import self_signed
from tests.support.fabrics import Ufm, ports, put_credentials, stored_tree
from tests.support.waiting import eventually

CABLES = ports(s1=["a0", "a1"], s2=["a1", "a2"], s3=["b0"])
TREE = {"leaf-hn-s1": ["a0", "a1", "a2"], "leaf-hn-s3": ["b0"], "spine-hn": ["leaf-hn-s1", "leaf-hn-s3"]}
SECRET_REF = SecretRef("ufm", "default")


@pytest.fixture
def ufm(sandbox):
    put_credentials(sandbox)
    with Ufm(CABLES) as server:
        yield server


def silent(handler):
    handler.server.released.wait()


def trickling(start):
    def reply(handler):
        handler.wfile.write(start)
        while not handler.server.released.wait(0.02):
            handler.wfile.write(b" ")

    return reply


def endless(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n[")
    while not handler.server.released.is_set():
        handler.wfile.write(b"{}," * 2**16)


def cut_short(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n[]")


def test_the_tree_follows_the_cables_and_keeps_its_names(sandbox, role, ufm):
    role.configure(ufm.source(interval="100ms"))
    eventually(lambda: stored_tree(sandbox) == TREE)

    ufm.reply = ports(s0=["a0"], s1=["a0", "a1"])

    eventually(lambda: stored_tree(sandbox) == {"leaf-hn-s1": ["a0", "a1"], "spine-hn": ["leaf-hn-s1"]})


def test_a_deleted_hyper_node_comes_back_without_a_poll(sandbox, role, ufm):
    role.configure(ufm.source())
    eventually(lambda: stored_tree(sandbox) == TREE)

    sandbox.delete(HYPER_NODE, "", "spine-hn")

    eventually(lambda: stored_tree(sandbox) == TREE)
    assert len(ufm.paths) == 1


@pytest.mark.parametrize(("reply", "cause"), [([], "lists no computer"), (CABLES[1::2], "no computer"), (500, "500")])
def test_a_failed_or_empty_poll_changes_nothing_and_is_reported(sandbox, role, ufm, reply, cause):
    def failing():
        return role.runtime.metrics.registry.get_sample_value("pumice_discovery_failing", {"source": "ufm"})

    role.configure(ufm.source(interval="100ms"))
    eventually(lambda: stored_tree(sandbox) == TREE)

    ufm.reply, polls = reply, len(ufm.paths)
    eventually(lambda: cause in role.problems() and len(ufm.paths) > polls + 1)
    assert (stored_tree(sandbox), failing()) == (TREE, 1)

    ufm.reply = CABLES
    eventually(lambda: not role.problems() and not failing())


def test_the_secret_is_read_at_each_poll(sandbox, role, ufm):
    put_credentials(sandbox, "hunter2")
    role.configure(ufm.source(interval="100ms"))
    eventually(lambda: "401; check the username and password" in role.problems())

    put_credentials(sandbox)

    eventually(lambda: stored_tree(sandbox) == TREE)


def test_a_reply_that_comes_after_a_reload_is_dropped(sandbox, role, ufm):
    answered = []

    def late(handler):
        handler.server.released.wait()
        handler.answer(ports(old=["z"]))
        answered.append(True)

    with Ufm(late) as former:
        role.configure(former.source())
        eventually(lambda: former.paths)
        role.configure(ufm.source(interval="100ms"))
        eventually(lambda: stored_tree(sandbox) == TREE)
        uid, polls = sandbox.get(HYPER_NODE, "", "leaf-hn-s1")["metadata"]["uid"], len(ufm.paths)
    eventually(lambda: answered and len(ufm.paths) > polls + 2)

    assert stored_tree(sandbox) == TREE
    assert sandbox.get(HYPER_NODE, "", "leaf-hn-s1")["metadata"]["uid"] == uid


def test_a_disabled_source_leaves_its_hyper_nodes(sandbox, role, ufm):
    role.configure(ufm.source(interval="100ms"))
    eventually(lambda: stored_tree(sandbox) == TREE)
    ufm.reply = 503
    eventually(role.problems)

    role.configure(ufm.source(enabled=False))

    eventually(lambda: not role.problems())
    assert stored_tree(sandbox) == TREE


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (302, "HTTP status 302"),
        (b"", "not a JSON list"),
        (b"<html>Sign in</html>", "not a JSON list"),
        ({"error": "busy"}, "not a JSON list"),
        ([{"system_name": 3}], "not a JSON list"),
        pytest.param(b'[{"x":' + b"[" * 100_000, "not a JSON list", id="deep"),
        (cut_short, "broke off"),
        (endless, "larger than the limit of 1 MiB"),
    ],
)
def test_a_bad_reply_is_named(sandbox, ufm, monkeypatch, reply, cause):
    monkeypatch.setattr(ufm_client, "MAX_REPLY_BYTES", 2**20)
    ufm.reply = reply

    with pytest.raises(ExchangeFailed, match=cause):
        fetch_ports(sandbox, UfmSource(ufm.endpoint, SECRET_REF))
    assert len(ufm.paths) == 1


@pytest.mark.parametrize("reply", [silent, trickling(b"HTTP/1.0 200 OK\r\nX:"), trickling(b"HTTP/1.0 200 OK\r\n\r\n")])
def test_a_slow_reply_is_given_up(sandbox, ufm, monkeypatch, reply):
    monkeypatch.setattr(ufm_client, "TIMEOUT_S", 0.1)
    ufm.reply = reply

    with pytest.raises(ExchangeFailed, match="did not answer within"):
        fetch_ports(sandbox, UfmSource(ufm.endpoint, SECRET_REF))


def test_nothing_is_asked_without_credentials(sandbox, ufm):
    sandbox.patch(SECRET, "default", "ufm", {"data": {"password": None}})
    with pytest.raises(ExchangeFailed, match="needs the keys username and password"):
        fetch_ports(sandbox, UfmSource(ufm.endpoint, SECRET_REF))
    with pytest.raises(ExchangeFailed, match="Secret default/absent cannot be read"):
        fetch_ports(sandbox, UfmSource(ufm.endpoint, SecretRef("absent", "default")))
    assert ufm.paths == []


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_a_certificate_is_verified_unless_told_otherwise(sandbox, tmp_path, monkeypatch):
    put_credentials(sandbox)
    with Ufm(CABLES, certificate := self_signed(tmp_path, "ufm")) as ufm:
        with pytest.raises(ExchangeFailed, match="TLS failed"):
            fetch_ports(sandbox, UfmSource(ufm.endpoint, SECRET_REF))
        assert len(fetch_ports(sandbox, UfmSource(ufm.endpoint, SECRET_REF, verify=False))) == len(CABLES)

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        assert len(fetch_ports(sandbox, UfmSource(ufm.endpoint, SECRET_REF))) == len(CABLES)
