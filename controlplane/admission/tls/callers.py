"""Tells the API server's calls from anybody else's. By default it shows no client certificate.

A webhook that fails open has a secret in its URL. The URL of one that fails closed is quoted to whoever is refused, so
it has none. Instead the object carries a pass for its own namespace, which a webhook of the first sort has just added.
"""

import hmac
import time
from collections.abc import Callable, Sequence

PASS = "pumice.dev/admission-pass"
#: Allows for the other webhooks of one write, and for replicas whose clocks differ.
PASS_LASTS_S = 300


class Callers:
    def __init__(self, secrets: Callable[[], Sequence[str]]) -> None:
        """All the `secrets` are accepted, and the first is given out."""
        self._secrets = secrets

    @property
    def secret(self) -> str:
        return self._secrets()[0]

    def knows(self, secret: str) -> bool:
        return any(_same(secret, each) for each in self._secrets())

    def pass_for(self, namespace: str) -> str:
        return _pass(self.secret, namespace, str(int(time.time()) + PASS_LASTS_S))

    def honours(self, shown: str, namespace: str) -> bool:
        until = shown.partition(".")[0]
        is_ours = any(_same(shown, _pass(each, namespace, until)) for each in self._secrets())
        return is_ours and int(until) > time.time()


def _pass(secret: str, namespace: str, until: str) -> str:
    return f"{until}.{hmac.digest(secret.encode(), f'{until}.{namespace}'.encode(), 'sha256')[:16].hex()}"


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(), other.encode())
