"""Asks NVIDIA's Unified Fabric Manager for its ports."""

import base64
import threading
import time
from concurrent.futures import Future

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from controlplane.cluster.port import Cluster, ClusterError
from controlplane.discovery.config import SecretRef, UfmSource
from scheduler.manifests.kinds import SECRET

PORTS_PATH = "/ufmRest/resources/ports"
TIMEOUT_S = 30.0
MAX_REPLY_BYTES = 100 * 2**20


class PollFailed(Exception):
    """Its text names the cause, and holds neither credentials nor anything that the server sent."""


class Port(msgspec.Struct, frozen=True, gc=False):
    description: str | None = None
    system_name: str | None = None
    peer_node_name: str | None = None


def fetch_ports(cluster: Cluster, source: UfmSource) -> list[Port]:
    """Raises PollFailed."""
    reply = _within_time(source, _authorization(cluster, source.secret))
    try:
        return msgspec.json.decode(reply, type=list[Port])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise PollFailed("its reply is not a JSON list of ports") from None


def _authorization(cluster: Cluster, secret: SecretRef) -> str:
    named = f"Secret {secret.namespace}/{secret.name}"
    try:
        data = cluster.get(SECRET, secret.namespace, secret.name).get("data") or {}
        username, password = (base64.b64decode(data.get(key, "")) for key in ("username", "password"))
    except (ClusterError, ValueError) as error:
        raise PollFailed(f"{named} cannot be read ({error})") from None
    if not (username and password):
        raise PollFailed(f"{named} needs the keys username and password")
    return "Basic " + base64.b64encode(username + b":" + password).decode()


def _within_time(source: UfmSource, authorization: str) -> bytearray:
    # A socket's timeout covers neither the name lookup nor headers that trickle in, so a thread does the waiting.
    reply: Future[bytearray] = Future()

    def run() -> None:
        try:
            reply.set_result(_exchange(source, authorization))
        except Exception as error:
            reply.set_exception(error)

    threading.Thread(target=run, name="ufm", daemon=True).start()
    try:
        return reply.result(TIMEOUT_S)
    except NewConnectionError:
        raise PollFailed("it cannot be reached") from None
    except (TimeoutError, urllib3.exceptions.TimeoutError):
        raise PollFailed(f"it did not answer within {TIMEOUT_S:g} s") from None
    except SSLError:
        raise PollFailed("TLS failed; check the scheme, or trust its certificate with SSL_CERT_FILE") from None
    except (HTTPError, OSError, ValueError) as error:
        raise PollFailed(f"the exchange broke off ({type(error).__name__})") from None


def _exchange(source: UfmSource, authorization: str) -> bytearray:
    deadline, headers = time.monotonic() + TIMEOUT_S, {"Authorization": authorization, "Accept": "application/json"}
    with (
        urllib3.PoolManager(retries=False, cert_reqs="CERT_REQUIRED" if source.verify else "CERT_NONE") as pool,
        # A redirect could take the credentials to another server.
        pool.request(
            "GET",
            source.endpoint + PORTS_PATH,
            headers=headers,
            timeout=TIMEOUT_S,
            redirect=False,
            preload_content=False,
        ) as response,
    ):
        if response.status != 200:
            hint = "; check the username and password" if response.status in (401, 403) else ""
            raise PollFailed(f"it answered with HTTP status {response.status}{hint}")
        data = bytearray()
        while part := response.read1(2**16, decode_content=False):
            data += part
            if len(data) > MAX_REPLY_BYTES:
                raise PollFailed(f"its reply is larger than the limit of {MAX_REPLY_BYTES / 2**20:g} MiB")
            if time.monotonic() > deadline:
                raise TimeoutError
        return data
