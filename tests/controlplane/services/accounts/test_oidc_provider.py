from unittest.mock import Mock

import pytest
import requests

from controlplane.services.accounts import oidc_provider
from tests.support.apiserver import self_signed
from tests.support.receiver import receiving


def identity(monkeypatch, **claims):
    client = Mock()
    client.authorize_access_token.return_value = {"id_token": "x", "userinfo": {"sub": "1", **claims}}
    client.load_server_metadata.return_value = {}
    monkeypatch.setattr(oidc_provider, "_client", lambda *_: client)
    return oidc_provider.identity_of(Mock())


def test_groups_that_were_left_out_for_their_number_are_not_taken_for_none(monkeypatch):
    with pytest.raises(oidc_provider.ProviderError, match="more groups than"):
        identity(monkeypatch, _claim_names={"groups": "src1"})
    assert identity(monkeypatch, _claim_names={"address": "src1"}).groups == ()


def test_ssl_cert_file_trusts_a_private_provider(tmp_path, monkeypatch):
    certificate = self_signed(tmp_path, "provider")
    with receiving(certificate) as provider:
        client = oidc_provider._client(provider.url, "pumice", "secret", 0)
        with pytest.raises(requests.exceptions.SSLError):
            client.load_server_metadata()

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))

        # It serves no GET, but it takes a handshake to learn that.
        with pytest.raises(requests.HTTPError, match="501"):
            client.load_server_metadata()
