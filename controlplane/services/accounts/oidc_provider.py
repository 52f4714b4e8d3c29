"""The exchange with the OIDC provider: the code flow, with PKCE, state and nonce."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest, HttpResponse

log = logging.getLogger(__name__)

TIMEOUT_S = 10
#: How long the provider's addresses and keys are kept. A key that is not known yet is fetched sooner.
REMEMBER_S = 3600
MAX_GROUPS = 1000


class ProviderError(Exception):
    """Nobody was signed in. The message is for the user."""


class Identity(NamedTuple):
    """What the provider vouches for. Only `issuer` and `subject` say who it is."""

    issuer: str
    subject: str
    name: str = ""
    email: str = ""
    groups: tuple[str, ...] = ()


def send_to_provider(request: HttpRequest, callback: str) -> HttpResponse:
    """Raises ProviderError."""
    with _talking() as client:
        offered = client.load_server_metadata().get("scopes_supported") or ()
        scopes = settings.OIDC_SCOPES or "profile email" + " groups" * ("groups" in offered)
        scope = " ".join(dict.fromkeys(["openid", *scopes.split()]))
        response: HttpResponse = client.authorize_redirect(request, callback, scope=scope)
        return response


def identity_of(request: HttpRequest) -> Identity:
    """Who the provider has sent back with this request. Raises ProviderError."""
    wanted = settings.OIDC_GROUPS_CLAIM
    with _talking() as client:
        audience = {"aud": {"essential": True, "values": [settings.OIDC_CLIENT_ID]}}
        token = client.authorize_access_token(request, claims_options=audience)
        # Authlib puts the claims of the verified ID token there, over whatever the provider sent by that name.
        if "id_token" not in token or not (claims := token.get("userinfo")):
            raise ProviderError("The identity provider sent no ID token. An admin must check its settings.")
        if wanted not in claims and client.load_server_metadata().get("userinfo_endpoint"):
            claims = {**client.userinfo(token=token), **claims}
    if not (subject := _text(claims.get("sub"))):
        raise ProviderError("The identity provider did not say who you are. An admin must check its settings.")
    # Entra ID sends a pointer in place of over 200 groups. Read as no groups, it would take the user's rights away.
    elsewhere = claims.get("_claim_names")
    if wanted not in claims and isinstance(elsewhere, dict) and wanted in elsewhere:
        raise ProviderError(
            "You are in more groups than the identity provider will list. "
            "An admin must have it send only the groups that are assigned to Pumice."
        )
    given = claims.get(wanted)
    groups = sorted({_text(each) for each in (given if isinstance(given, list) else [given])} - {""})
    if len(groups) > MAX_GROUPS:
        raise ProviderError(f"You are in more than {MAX_GROUPS:,} groups. An admin must have the provider send fewer.")
    name, email = _text(claims.get("preferred_username")), _text(claims.get("email"))
    return Identity(settings.OIDC_ISSUER, subject, name, email, tuple(groups))


def _text(claim: object) -> str:
    return claim if isinstance(claim, str) and claim.isprintable() and len(claim) <= 255 else ""


@contextmanager
def _talking() -> Iterator[Any]:
    # Imported here, since they take a while to load and most installations never need them.
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.base_client import MismatchingStateError
    from joserfc.errors import JoseError

    period = int(time.time() // REMEMBER_S)
    try:
        yield _client(settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET, period)
    except MismatchingStateError:
        raise ProviderError("This sign-in took too long, or began in another browser. Start again.") from None
    except (AuthlibBaseError, JoseError) as error:
        log.warning("An OIDC sign-in failed: %.300r", str(error))
        # Anybody can write the rest into a link.
        code = error.error if re.fullmatch("[a-z_]{1,40}", str(error.error)) else "unknown error"
        raise ProviderError(f"The identity provider did not confirm who you are ({code}).") from None
    except (OSError, ValueError, RuntimeError) as error:
        log.warning("The OIDC provider %s cannot be used: %.300r", settings.OIDC_ISSUER, str(error))
        raise ProviderError("The identity provider does not answer as it should. Try again shortly.") from None


@lru_cache(maxsize=1)
def _client(issuer: str, client_id: str, secret: str, period: int) -> Any:
    from authlib.integrations.django_client import OAuth

    from controlplane.services.accounts.oidc_client import Client

    return OAuth().register(
        "oidc",
        client_cls=Client,
        client_id=client_id,
        client_secret=secret or None,
        issuer=issuer,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_S},
    )
