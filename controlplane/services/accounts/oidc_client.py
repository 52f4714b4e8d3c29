"""Authlib's client, trusting the same authorities as Pumice's other calls, beside those that `requests` brings."""

import ssl
from typing import Any

from authlib.integrations.django_client import DjangoOAuth2App
from authlib.integrations.requests_client import OAuth2Session
from requests.adapters import HTTPAdapter


class _SystemTrust(HTTPAdapter):
    """`requests` alone reads neither the system's authorities nor `SSL_CERT_FILE`."""

    def build_connection_pool_key_attributes(self, *arguments: Any, **keywords: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **keywords)
        return host, {**pool, "ssl_context": ssl.create_default_context()}


class _Session(OAuth2Session):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.mount("https://", _SystemTrust())


class Client(DjangoOAuth2App):
    client_cls = _Session
