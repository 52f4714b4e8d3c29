"""Signing secrets are stored encrypted, so the database or a backup is not enough to forge a delivery."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

#: No secret in clear starts so.
SEALED = "sealed:"


def seal(secret: str) -> str:
    return SEALED + _cipher().encrypt(secret.encode()).decode()


def unseal(stored: str) -> str:
    """Empty if it was sealed under another `PUMICE_SECRET_KEY`."""
    if not stored.startswith(SEALED):
        return stored
    try:
        return _cipher().decrypt(stored.removeprefix(SEALED)).decode()
    except InvalidToken:
        return ""


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("pumice.webhooks", "secrets", algorithm="sha256").digest()))
