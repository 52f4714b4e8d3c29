"""Lets one of several equal sends of a form do the work, on whichever web process, and keeps its answer for the rest.

An answer may hold a secret. Its key is made from all that was sent, with the page's random token, and is not stored.
"""

import time
from base64 import urlsafe_b64encode
from datetime import timedelta

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from controlplane.db.accounts.models import SentForm
from controlplane.services.credentials import digest_of

#: How long a second send waits for the first.
PATIENCE_S = 45.0
#: A send that has had no answer for this long has died with its process.
LONGEST_SEND = timedelta(minutes=3)
#: A redirect leaves nothing to reload, so a later send is meant as a new one.
REDIRECT_KEPT = timedelta(minutes=1)
#: A page is shown again for this long. After that, and for as long as a session lasts, its reload does nothing.
PAGE_KEPT = timedelta(minutes=10)
_LOOK_EVERY_S = 0.05


class StillInFlight(Exception):
    """The first send has not been answered yet."""


class AnswerGone(Exception):
    """The first send did its work, too long ago for its answer to be shown."""


class Send:
    def __init__(self, sent: str) -> None:
        self._digest = salted_hmac("pumice.forms.name", sent, algorithm="sha256").hexdigest()
        self._cipher = Fernet(urlsafe_b64encode(salted_hmac("pumice.forms.key", sent, algorithm="sha256").digest()))
        self._rows = SentForm.objects.filter(digest=self._digest)

    def claim(self) -> bytes | None:
        """An earlier send's answer. With None this one is the first, and must be released."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            row, now = self._rows.first(), timezone.now()
            if row is None:
                try:
                    with transaction.atomic():
                        SentForm.objects.create(digest=self._digest, expires_at=now + LONGEST_SEND)
                except IntegrityError:
                    continue
                return None
            if row.expires_at <= now:
                self._rows.filter(expires_at__lte=now).delete()
            elif row.shown_until is None:
                time.sleep(_LOOK_EVERY_S)
            elif row.shown_until <= now or not row.answer:
                raise AnswerGone
            else:
                return self._cipher.decrypt(row.answer)
        raise StillInFlight

    def keep(self, answer: bytes, *, session: str, is_page: bool) -> None:
        """It ends the session's earlier redirects: after suspend and resume, a second suspend is meant."""
        now, sender = timezone.now(), digest_of(session) if session else ""
        if sender:
            SentForm.objects.filter(redirected=sender).delete()
        self._rows.update(
            answer=self._cipher.encrypt(answer).decode(),
            redirected="" if is_page else sender,
            shown_until=now + (PAGE_KEPT if is_page else REDIRECT_KEPT),
            expires_at=now + (timedelta(seconds=settings.SESSION_COOKIE_AGE) if is_page else REDIRECT_KEPT),
        )

    def release(self) -> None:
        """Unless its answer was kept, the next such send does the work."""
        self._rows.filter(shown_until=None).delete()
