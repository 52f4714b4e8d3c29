"""Which server to call and as whom, from a kubeconfig or the pod's service account."""

import os
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

T = TypeVar("T")


class Server(msgspec.Struct, rename="kebab"):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Json | None = None
    auth_provider: Json | None = None
    username: str = ""
    impersonate: str = msgspec.field(default="", name="as")


class _Context(msgspec.Struct):
    cluster: str
    user: str = ""


class _Entry(msgspec.Struct):
    name: str
    cluster: Json = {}
    user: Json = {}
    context: Json = {}


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


@dataclass(frozen=True, slots=True)
class Target:
    server: Server
    user: User
    files: tuple[Path, ...] = ()
    context: str = ""


def default_files() -> tuple[Path, ...]:
    """As kubectl finds them. Empty in a pod, whose service account comes first."""
    if os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        return ()
    named = [Path(name).expanduser() for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return tuple([file for file in named if file.exists()] or named or [Path.home() / ".kube/config"])


def in_cluster() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    address = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Target(Server(address, str(SERVICE_ACCOUNT / "ca.crt")), User(token_file=str(SERVICE_ACCOUNT / "token")))


def read_target(files: tuple[Path, ...]) -> Target:
    """The first file to give a name or a current context wins. Raises OSError or ValueError, quoting no secret."""
    parsed = {file: _parse(file) for file in files}

    def entry(section: str, name: str, into: type[T]) -> T:
        for file, content in parsed.items():
            for each in getattr(content, f"{section}s"):
                if each.name == name:
                    return convert(_anchored(getattr(each, section), file.parent), into, f"{section}s[{name}]")
        raise ValueError(f"it has no {section} named {name!r}")

    current = next((content.current_context for content in parsed.values() if content.current_context), "")
    if not current:
        raise ValueError("it has no current-context; set one with `kubectl config use-context`")
    context = entry("context", current, _Context)
    user = entry("user", context.user, User) if context.user else User()
    if user.impersonate:
        raise ValueError("impersonation (`as`) is not supported; give Pumice a user of its own")
    return Target(entry("cluster", context.cluster, Server), user, files, current)


def pem(data: str, file: str) -> bytes:
    """What a kubeconfig gives either inline or by file name."""
    return b64decode(data) if data else Path(file).read_bytes() if file else b""


def _parse(file: Path) -> _File:
    try:
        return convert(yaml.safe_load(file.read_bytes()) or {}, _File)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """File names are relative to the kubeconfig that holds them."""
    paths = entry.keys() & {"certificate-authority", "client-certificate", "client-key", "tokenFile"}
    return entry | {key: str(folder.absolute() / str(entry[key])) for key in paths if entry[key]}
