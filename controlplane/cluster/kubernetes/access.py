"""The address, proxy and current credentials for the API server."""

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

from controlplane.cluster.port import ClusterError
from controlplane.http.proxies import environment_proxy

REFRESH_S = 60.0


@dataclass(frozen=True, slots=True)
class Credentials:
    #: The value of the `Authorization` header, or "".
    authorization: str
    tls: ssl.SSLContext


class Access:
    """Raises a one-line ClusterError for a config that cannot be used."""

    def __init__(self, file: Path | None) -> None:
        from controlplane.cluster.kubernetes import sign_in

        self._files = files = (file,) if file else sign_in.default_files()
        self._source = f"the kubeconfig {', '.join(map(str, files))}" if files else "the pod's service account"
        self._lock = threading.Lock()
        #: The library's Configuration, if it holds a plugin's token and knows when that expires.
        self._issued: Any = None
        with self._explained():
            self._target = sign_in.Kubeconfig(files) if files else sign_in.ServiceAccount()
            server = self._target.server
            self.url = _url(server.server, "server", "https", ("https", "http"))
            proxy = server.proxy_url or environment_proxy(self.url)
            self.proxy = _url(proxy, "proxy", "http", ("http",)) if proxy else None
            self.server_name = server.tls_server_name or self.url.hostname
            self._credentials: Credentials = self._load()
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
        from controlplane.cluster.kubernetes.sign_in import Kubeconfig

        with self._lock, self._explained():
            if self._credentials is rejected:
                self._issued = None
                if self._files:
                    fresh = Kubeconfig(self._files)
                    # The file may have been switched to another cluster, whose secrets this server must not see.
                    if (fresh.context, fresh.server.server) == (self._target.context, self._target.server.server):
                        self._target = fresh
                self._credentials = self._load()

    def _load(self) -> Credentials:
        from controlplane.cluster.kubernetes.sign_in import signing_in

        # The library puts inline keys in files, which must not outlast a process that is killed.
        with tempfile.TemporaryDirectory() as folder:
            if configuration := self._issued:
                with signing_in():
                    configuration.refresh_api_key_hook(configuration)
                tls = self._credentials.tls
            else:
                configuration = self._target.sign_in(folder)
                tls = _tls(configuration)
        if self._target.has_plugin and configuration.refresh_api_key_hook:
            self._issued = configuration
        scheme, _, token = next(iter(configuration.api_key.values()), "").partition(" ")
        authorization = f"{scheme.capitalize()} {token.strip()}" if token else ""
        if not (authorization.isascii() and authorization.isprintable()):
            raise ValueError("the token has characters that a header cannot carry")
        # As in kubectl, a token never travels unencrypted.
        return Credentials(authorization if self.url.scheme == "https" else "", tls)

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


def _tls(configuration: Any) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, any certificate that is given is trusted, though it be an intermediate one.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not configuration.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif configuration.ssl_ca_cert:
        tls.load_verify_locations(configuration.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    return tls


def _url(text: str, what: str, default_scheme: str, schemes: tuple[str, ...]) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        if url.scheme in schemes and url.hostname and url.port != 0 and text.isascii() and " " not in text:
            return url
    raise ValueError(f"the {what} must be an address like {default_scheme}://host:port")
