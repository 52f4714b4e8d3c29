"""Has `kubernetes.config` read a kubeconfig or the pod's service account, and sign in.

That package passes over some mistakes, quotes secrets in its errors, and differs from kubectl in places. This mends
those. It takes about 0.2 s to import, so only a process with a real cluster loads this module.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from errno import ENOENT
from pathlib import Path
from typing import Any

import msgspec
import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.incluster_config import SERVICE_TOKEN_FILENAME, InClusterConfigLoader
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from scheduler.manifests.codec import convert

SERVICE_ACCOUNT = Path(SERVICE_TOKEN_FILENAME).parent

_NO_FILE = "File does not exist: "


class ServerEntry(msgspec.Struct, frozen=True, rename="kebab"):
    """Typed, since the library would take the text "false" as leave to skip TLS verification."""

    server: str
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""


def default_files() -> tuple[Path, ...]:
    """As kubectl finds them. Empty in a pod, whose service account comes first."""
    if os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
        return ()
    named = [Path(name).expanduser() for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return tuple([file for file in named if file.exists()] or named or [Path.home() / ".kube/config"])


class ServiceAccount:
    """Every method raises OSError or ValueError."""

    context = ""
    has_plugin = False

    def __init__(self) -> None:
        self.server = ServerEntry(self.sign_in("").host)

    def sign_in(self, folder: str) -> Any:
        """Returns the library's Configuration."""
        files, configuration = (str(SERVICE_ACCOUNT / name) for name in ("token", "ca.crt")), Configuration()
        loader: Any = InClusterConfigLoader
        try:
            loader(*files, environ={"KUBERNETES_SERVICE_PORT": "443", **os.environ}).load_and_set(configuration)
        except ConfigException as error:
            raise ValueError(str(error)) from None
        return configuration


class Kubeconfig:
    """Every method raises OSError or ValueError, quoting no secret."""

    def __init__(self, files: tuple[Path, ...]) -> None:
        try:
            self._read(files)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            raise ValueError("it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
        except (ConfigException, TypeError, LookupError, AttributeError):
            raise ValueError("expected objects in lists of named clusters, users and contexts") from None

    def sign_in(self, folder: str) -> Any:
        """Returns the library's Configuration. Inline certificates and keys become files in `folder`."""
        configuration, merger = Configuration(), self._merger
        loader: Any = KubeConfigLoader
        with signing_in():
            loader(
                merger.config,
                self.context,
                config_base_path=None,
                config_persister=merger.save_changes,
                temp_file_path=folder,
            ).load_and_set(configuration)
        if self.has_plugin and not (configuration.api_key or configuration.cert_file):
            raise ValueError("its credential plugin gave no token or certificate; see what kubectl says")
        if self._token_file and len(next(iter(configuration.api_key.values()), "").split()) < 2:
            raise ValueError(f"its tokenFile {self._token_file} is empty")
        return configuration

    def _read(self, files: tuple[Path, ...]) -> None:
        library: Any = KubeConfigMerger
        # Given the files itself, it would skip a missing one, refuse an empty one and split a name at a colon.
        self._merger = merger = library("")
        for file in files:
            with suppress(ConfigException):
                merger.load_config(str(file))
        merger.paths, merger.config_saved = list(merger.config_files), deepcopy(merger.config_files)
        # In kubectl the first file to name one wins, and in the library the last.
        named = (content.get("current-context") for content in merger.config_files.values())
        self.context: str = next(filter(None, named), "")
        if not self.context:
            raise ValueError("it has no current-context; set one with `kubectl config use-context`")
        context = self._entry("context", self.context)
        cluster = self._entry("cluster", context["cluster"])
        self.server = convert(cluster, ServerEntry, f"clusters[{context['cluster']}]")
        # The library reads certificates only for an address that spells out https.
        if not self.server.server.lower().startswith("http://"):
            cluster["server"] = "https://" + self.server.server.rpartition("://")[2]
        user = self._entry("user", context["user"]) if context.get("user") else {}
        if "as" in user:
            raise ValueError("impersonation (`as`) is not supported; give Pumice a user of its own")
        if not isinstance(user.get("token", ""), str):  # The library would send whatever it prints as.
            raise ValueError("the user's token must be a string")
        self._token_file = user.get("tokenFile")
        if self._token_file:
            user.pop("token", None)  # The file rotates, so kubectl prefers it.
        self.has_plugin = bool(user.keys() & {"exec", "auth-provider", "username"})

    def _entry(self, section: str, name: str) -> dict[str, Any]:
        """What the library will read, less the empty values that it would take for given ones."""
        if (node := self._merger.config[f"{section}s"].get_with_name(name, safe=True)) is None:
            raise ValueError(f"it has no {section} named {name!r}")
        entry = {key: value for key, value in (node.value.get(section) or {}).items() if value not in ("", None)}
        # A copy, since the file is written back when an OIDC token is refreshed.
        node.value = node.value | {section: entry}
        return entry


@contextmanager
def signing_in() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        if isinstance(error, ConfigException) and str(error).startswith(_NO_FILE):
            raise OSError(ENOENT, os.strerror(ENOENT), str(error).removeprefix(_NO_FILE)) from None
        # Its messages quote the user's entry, secrets included.
        raise ValueError(f"signing in failed ({type(error).__name__}); see what kubectl says") from None
