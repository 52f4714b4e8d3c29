"""The address, proxy and current credentials for the API server."""

import ipaddress
import os
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from controlplane.cluster.kubernetes import kubeconfig
from controlplane.cluster.port import ClusterError

REFRESH_S = 60.0


@dataclass(frozen=True, slots=True)
class Credentials:
    #: The value of the `Authorization` header, or "".
    authorization: str
    tls: ssl.SSLContext


class Access:
    """Raises a one-line ClusterError for a config that cannot be used."""

    def __init__(self, file: Path | None) -> None:
        files = (file,) if file else kubeconfig.default_files()
        self._source = f"the kubeconfig {', '.join(map(str, files))}" if files else "the pod's service account"
        self._lock = threading.Lock()
        self._official: Any = None
        with self._explained():
            self._target = kubeconfig.read_target(files) if files else kubeconfig.in_cluster()
            server = self._target.server
            self.url = _url(server.server, "server", "https", ("https", "http"))
            proxy = server.proxy_url or _environment_proxy(self.url)
            self.proxy = _url(proxy, "proxy", "http", ("http",)) if proxy else None
            self.server_name = server.tls_server_name or self.url.hostname
            self._credentials = self._load()
        self._loaded_at = time.monotonic()

    def credentials(self) -> Credentials:
        """Read again every minute, since tokens and certificates rotate."""
        if time.monotonic() - self._loaded_at > REFRESH_S:
            with self._lock, self._explained():
                if time.monotonic() - self._loaded_at > REFRESH_S:
                    # Set first, so that other threads go on with the old ones rather than wait for a slow plugin.
                    self._loaded_at = time.monotonic()
                    self._credentials = self._load()
        return self._credentials

    def renew(self, rejected: Credentials) -> None:
        with self._lock, self._explained():
            if self._credentials is rejected:
                self._official = None
                if self._target.files:
                    fresh = kubeconfig.read_target(self._target.files)
                    # The file may have been switched to another cluster, whose secrets this server must not see.
                    if (fresh.context, fresh.server.server) == (self._target.context, self._target.server.server):
                        self._target = fresh
                self._credentials = self._load()

    def _load(self) -> Credentials:
        server, user = self._target.server, self._target.user
        if user.exec or user.auth_provider or user.username:
            authorization, certificate, key = self._sign_in()
        else:
            token = Path(user.token_file).read_text() if user.token_file else user.token
            authorization = f"Bearer {token.strip()}" if token else ""
            certificate = kubeconfig.pem(user.client_certificate_data, user.client_certificate)
            key = kubeconfig.pem(user.client_key_data, user.client_key)
        if not (authorization.isascii() and authorization.isprintable()):
            raise ValueError("the token has characters that a header cannot carry")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if server.insecure_skip_tls_verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority := kubeconfig.pem(server.certificate_authority_data, server.certificate_authority):
            tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            tls.load_default_certs()
        if certificate:
            with tempfile.NamedTemporaryFile(buffering=0) as chain:
                chain.write(certificate + b"\n" + key)
                tls.load_cert_chain(chain.name, password="")
        # As in kubectl, a token never travels unencrypted.
        return Credentials(authorization if self.url.scheme == "https" else "", tls)

    def _sign_in(self) -> tuple[str, bytes, bytes]:
        """Plugins, OIDC and passwords are the official client's work. It takes half a second to import."""
        from kubernetes import client, config

        load: Any = config.load_kube_config
        official = self._official
        try:
            if official and official.refresh_api_key_hook:
                official.refresh_api_key_hook(official)
            else:
                official = client.Configuration()
                load(os.pathsep.join(map(str, self._target.files)), self._target.context, official)
        except Exception as error:
            # Its messages quote the user's entry, secrets included.
            raise ValueError(f"signing in failed ({type(error).__name__}); see what kubectl says") from None
        authorization = next(iter(official.api_key.values()), "")
        if not authorization and not official.cert_file:
            raise ValueError("its credential plugin gave no token or certificate; see what kubectl says")
        self._official = official
        return authorization, kubeconfig.pem("", official.cert_file), kubeconfig.pem("", official.key_file)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = str(error)
            if isinstance(error, ssl.SSLError):
                cause = f"a certificate or key is not valid: {error}"
            elif isinstance(error, OSError) and error.filename:
                cause = str(error.strerror)
                if not self._source.endswith(f" {error.filename}"):
                    cause += f": {error.filename}"
            raise ClusterError(0, " ".join(f"Cannot use {self._source}: {cause}".split())) from None


def _url(text: str, what: str, default_scheme: str, schemes: tuple[str, ...]) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        if url.scheme in schemes and url.hostname and url.port != 0 and text.isascii() and " " not in text:
            return url
    raise ValueError(f"the {what} must be an address like {default_scheme}://host:port")


def _environment_proxy(url: SplitResult) -> str:
    """By Go's rules, as kubectl follows them: loopback is direct, and NO_PROXY may hold networks."""
    proxy, exempt = (os.environ.get(v.upper()) or os.environ.get(v, "") for v in (f"{url.scheme}_proxy", "no_proxy"))
    host = url.hostname or ""
    for rule in (each.strip().lower() for each in f"localhost,127.0.0.0/8,::1,{exempt}".split(",")):
        if rule == "*" or (rule and (rule == url.netloc or f".{host}".endswith("." + rule.lstrip("*.")))):
            return ""
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False):
                return ""
    return proxy
