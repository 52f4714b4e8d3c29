"""The webhooks' own certificate authorities, and the serving certificates that they sign."""

import hmac
import ipaddress
import secrets
from collections.abc import Iterator
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.admission.tls.vaults import Vault
from controlplane.cluster.port import retry_on_conflict

LIFETIME = timedelta(days=3650)
#: An authority with less time than this left gets a successor.
LEAST_LIFETIME = timedelta(days=365)
#: With less than this left, it leaves the signing to that successor.
HANDOVER = timedelta(days=1)
#: Allows for an API server whose clock is behind.
BACKDATING = timedelta(days=1)

_BEGIN = b"-----BEGIN CERTIFICATE-----"
_PEM = serialization.Encoding.PEM
_Pair = tuple[ec.EllipticCurvePrivateKey, x509.Certificate]


class Authorities:
    """Those in use, oldest first. A successor is trusted for a year before it signs, so no change-over is felt."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._held: list[_Pair] = []

    def refresh(self, now: datetime) -> None:
        """Agrees with the vault, and adds a successor when one is due. Raises ClusterError or OSError."""
        retry_on_conflict(lambda: self._agree(now))

    def _agree(self, now: datetime) -> None:
        stored, version = self._vault.load()
        # What is held counts too: if the vault is emptied, other replicas still serve under these.
        known = {pair[1].serial_number: pair for pair in (*self._held, *_parse(stored))}
        pairs = sorted((pair for pair in known.values() if _end(pair) > now), key=_seniority)
        if not pairs or _end(pairs[-1]) < now + LEAST_LIFETIME:
            pairs.append(_new_authority(now))
        if (wanted := b"".join(map(_pem, pairs))) != stored:
            self._vault.save(wanted, version)
        self._held = pairs

    @property
    def bundle(self) -> bytes:
        """The certificates for the API server to trust."""
        return b"".join(certificate.public_bytes(_PEM) for _, certificate in self._held)

    def url_secrets(self) -> list[str]:
        """One from each authority's key, so that replicas agree. Each is a DNS label, as a Service's path needs."""
        keys = (key.private_numbers().private_value.to_bytes(66) for key, _ in self._held)
        return [hmac.digest(key, b"webhook URL", "sha256")[:16].hex() for key in keys]

    def signer(self, now: datetime) -> _Pair:
        return next(pair for pair in self._held if _end(pair) > now + HANDOVER)


def serving_pem(signer: _Pair, host: str, now: datetime) -> bytes:
    """A new serving certificate and its key. It lasts as long as its signer."""
    return _pem(_new_serving(signer, host, now))


def _new_authority(now: datetime) -> _Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    # Two in one bundle must not share a name, or a client may try only the wrong one.
    name = f"Pumice admission CA {secrets.token_hex(4)}"
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        _builder(name, key, now)
        .issuer_name(_name(name))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return key, builder.sign(key, hashes.SHA256())


def _new_serving(authority: _Pair, host: str, now: datetime) -> _Pair:
    signer, issuer = authority
    key = ec.generate_private_key(ec.SECP256R1())
    try:
        address: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        address = x509.DNSName(host)
    builder = (
        _builder("Pumice admission", key, now)
        .issuer_name(issuer.subject)
        .not_valid_after(issuer.not_valid_after_utc)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return key, builder.sign(signer, hashes.SHA256())


def _builder(subject: str, key: ec.EllipticCurvePrivateKey, now: datetime) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATING)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _end(pair: _Pair) -> datetime:
    return pair[1].not_valid_after_utc


def _seniority(pair: _Pair) -> tuple[datetime, int]:
    return _end(pair), pair[1].serial_number


def _pem(pair: _Pair) -> bytes:
    key, certificate = pair
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(_PEM) + secret


def _parse(stored: bytes) -> Iterator[_Pair]:
    """Each certificate with the key that follows it. What is damaged is left out."""
    for part in stored.split(_BEGIN)[1:]:
        try:
            certificate = x509.load_pem_x509_certificate(_BEGIN + part)
            key = serialization.load_pem_private_key(_BEGIN + part, None)
            if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == certificate.public_key():
                yield key, certificate
        except (ValueError, TypeError, UnsupportedAlgorithm):
            continue
