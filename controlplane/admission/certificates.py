"""The webhooks' own certificate authority, and the serving certificate that it signs."""

import ipaddress
import os
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
#: An authority with less time than this left is replaced.
LEAST_LIFETIME = timedelta(days=365)
#: Allows for an API server whose clock is behind.
BACKDATING = timedelta(days=1)

_PEM = serialization.Encoding.PEM
_Pair = tuple[ec.EllipticCurvePrivateKey, x509.Certificate]


@dataclass(frozen=True, slots=True)
class Certificates:
    authority_pem: bytes
    #: Holds the serving certificate and its key.
    serving_file: Path


def issue_certificates(folder: Path, host: str) -> Certificates:
    """The authority is kept, so that registered webhooks trust a restarted server at once. The rest is made anew."""
    now = datetime.now(UTC)
    folder.mkdir(parents=True, exist_ok=True)
    authority_file, serving_file = folder / "admission-ca.pem", folder / "admission-serving.pem"
    authority = _load(authority_file)
    if authority is None or authority[1].not_valid_after_utc < now + LEAST_LIFETIME:
        authority = _new_authority(now)
        _save(authority_file, authority)
    _save(serving_file, _new_serving(authority, host, now))
    return Certificates(authority[1].public_bytes(_PEM), serving_file)


def _new_authority(now: datetime) -> _Pair:
    key = ec.generate_private_key(ec.SECP256R1())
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
        _builder("Pumice admission CA", key, now)
        .issuer_name(_name("Pumice admission CA"))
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


def _load(path: Path) -> _Pair | None:
    try:
        pem = path.read_bytes()
        key, certificate = serialization.load_pem_private_key(pem, None), x509.load_pem_x509_certificate(pem)
    except (FileNotFoundError, ValueError):
        return None
    return (key, certificate) if isinstance(key, ec.EllipticCurvePrivateKey) else None


def _save(path: Path, pair: _Pair) -> None:
    key, certificate = pair
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    # A temporary file has mode 600 from the start, and the rename means that a kill leaves no half file.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "wb") as file:
        file.write(certificate.public_bytes(_PEM) + secret)
    Path(temporary).replace(path)
