"""Signs and sends what is due in the outbox."""

import hmac
import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.db.notices.models import TEST, Delivery, DeliveryState
from controlplane.http.hosts import refusal
from controlplane.http.outbound import Exchange, ExchangeFailed

log = logging.getLogger(__name__)

TIMEOUT_S = 5.0
#: The pause after each attempt. The last only lets a worker finish before another takes the attempt for lost.
PAUSES_S = (10, 60, 300, 1800, 7200, 21_600, 60)
#: How many webhooks are served at once, and for how long each before it gives way.
LANES = 16
TURN_S = 5.0


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return "sha256=" + hmac.digest(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hex()


class Courier:
    """Each webhook has a thread to itself, so a slow receiver delays only its own deliveries."""

    def __init__(self, count: Callable[[str], None]) -> None:
        """`count` is given the result of each attempt: success or error."""
        self._count = count
        self._lock = threading.Lock()
        self._busy: set[int] = set()
        self._served_at: dict[int, float] = {}

    def send_notices(self) -> None:
        """Returns at once. Those that were served longest ago go first."""
        due = set(_due().order_by().values_list("webhook", flat=True).distinct())
        with self._lock:
            self._served_at = {webhook: self._served_at.get(webhook, 0.0) for webhook in due}
            for webhook in sorted(due - self._busy, key=self._served_at.__getitem__)[: LANES - len(self._busy)]:
                self._busy.add(webhook)
                self._served_at[webhook] = time.monotonic()
                threading.Thread(target=self._run, args=(webhook,), name="courier", daemon=True).start()

    def serve(self, webhook: int) -> None:
        """One turn, which a failure ends."""
        deadline = time.monotonic() + TURN_S
        while time.monotonic() < deadline:
            delivery = _due().filter(webhook=webhook).select_related("webhook").order_by("next_attempt_at").first()
            if not (delivery and self._attempt(delivery)):
                return

    def _run(self, webhook: int) -> None:
        try:
            self.serve(webhook)
        except Error as error:
            log.warning("Cannot send webhooks, as the database is not ready: %s", str(error).strip())
        finally:
            connection.close()
            with self._lock:
                self._busy.discard(webhook)

    def _attempt(self, delivery: Delivery) -> bool:
        """False if the receiver failed."""
        now, made, most = timezone.now(), delivery.attempts, 1 if delivery.event == TEST else len(PAUSES_S)
        row = Delivery.objects.filter(pk=delivery.pk, state=DeliveryState.PENDING)
        if made >= most:
            _give_up(row, delivery.problem or "The worker stopped during the last attempt.")
            return True
        if refused := delivery.webhook.stopped or refusal(delivery.webhook.url, settings.NOTIFY_HOSTS):
            _give_up(row, refused)
            return True
        # The attempt is booked first: no other worker then makes it too, and one that dies leaves a retry behind.
        retry_at = now + timedelta(seconds=PAUSES_S[made])
        if not row.filter(attempts=made).update(attempts=made + 1, next_attempt_at=retry_at):
            return True
        problem = _send(delivery)
        self._count("error" if problem else "success")
        if not problem:
            row.update(state=DeliveryState.DELIVERED, problem="", next_attempt_at=None)
        elif made + 1 < most:
            row.update(problem=problem)
        else:
            _give_up(row, problem)
        return not problem


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(next_attempt_at__lte=timezone.now())


def _give_up(row: QuerySet[Delivery], problem: str) -> None:
    row.update(state=DeliveryState.FAILED, problem=problem, next_attempt_at=None)


def _send(delivery: Delivery) -> str:
    """What went wrong, or ""."""
    body, timestamp = delivery.body.encode(), str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Pumice",
        "Pumice-Delivery": str(delivery.pk),
        "Pumice-Timestamp": timestamp,
        "Pumice-Signature": signature(delivery.webhook.signing_secret, timestamp, body),
    }
    try:
        Exchange(delivery.webhook.url, TIMEOUT_S, max_bytes=0, headers=headers, body=body, egress=True).reply()
    except ExchangeFailed as error:
        return f"The receiver did not take it: {error}."
    return ""
