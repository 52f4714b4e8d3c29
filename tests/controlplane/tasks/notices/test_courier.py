import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.notices.models import Delivery, Webhook
from controlplane.db.notices.outbox import delivery, prune_deliveries
from controlplane.services.tenancy.webhooks import create_webhook, send_test
from controlplane.tasks import courier, retention
from controlplane.tasks.courier import Courier
from tests.support.paths import ROOT
from tests.support.waiting import eventually

DOC = ROOT / "docs/tasks/notifications.md"


@pytest.fixture
def owed(cast, receiver):
    def owed(path="/"):
        webhook = create_webhook(actor=cast.owner, tenant="vision", url=receiver.url + path)
        (made := delivery(webhook, "job.started", "1", timezone.now())).save()
        return made

    return owed


def serve(sent):
    Courier(id).serve(sent.webhook_id)
    sent.refresh_from_db()
    return sent.state, sent.attempts


def make_due():
    Delivery.objects.filter(state="pending").update(next_attempt_at=timezone.now())


def test_a_delivery_goes_once_and_passes_the_check_in_the_manual(owed, receiver):
    example = {"__name__": "example"}
    exec(re.search(r"```python\n(.*?)```", DOC.read_text(), re.DOTALL)[1], example)
    sent = owed()

    assert serve(sent) == serve(sent) == ("delivered", 1)

    ((_, headers, body),) = receiver.requests
    assert json.loads(body)["id"] == headers["Pumice-Delivery"] == str(sent.pk)
    assert example["is_genuine"](sent.webhook.signing_secret, headers, body)
    assert not example["is_genuine"](sent.webhook.signing_secret, headers, body + b" ")
    assert not example["is_genuine"]("another secret", headers, body)


@pytest.mark.parametrize("status", [307, 401, 503])
def test_a_failure_is_retried_after_a_pause_and_then_given_up(owed, receiver, status):
    receiver.status, sent = status, owed()

    assert serve(sent) == serve(sent) == ("pending", 1)
    for _ in range(10):
        make_due()
        serve(sent)

    assert (sent.state, sent.attempts) == ("failed", 7)
    assert sent.problem == f"The receiver did not take it: it answered with HTTP status {status}."
    assert [(path, headers["Pumice-Delivery"]) for path, headers, _ in receiver.requests] == [("/", str(sent.pk))] * 7


def test_an_attempt_whose_worker_died_is_made_again(owed, receiver, monkeypatch):
    sent = owed()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(courier, "_send", lambda _: 1 / 0)
        serve(sent)

    assert serve(sent) == ("pending", 1)
    make_due()
    assert serve(sent) == ("delivered", 2)


def test_nothing_goes_to_a_host_that_is_no_longer_allowed(owed, receiver, settings):
    sent = owed()
    settings.NOTIFY_HOSTS = []

    assert serve(sent) == ("failed", 0)
    assert "is not allowed" in sent.problem
    assert not receiver.requests


def test_a_test_is_tried_once(cast, receiver):
    receiver.status = 500
    webhook = create_webhook(actor=cast.owner, tenant="vision", url=receiver.url)

    assert serve(send_test(actor=cast.owner, pk=webhook.pk)) == ("failed", 1)


def test_a_notice_is_sent_however_long_it_has_waited_and_only_then_pruned(owed, receiver):
    old = owed()
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=8))

    prune_deliveries()

    assert serve(old) == ("delivered", 1)
    prune_deliveries()
    assert not Delivery.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_slow_receiver_holds_up_no_other_and_two_workers_send_nothing_twice(owed, receiver, monkeypatch):
    monkeypatch.setattr(courier, "TIMEOUT_S", 60)
    slow, quick = owed("/slow"), owed("/quick")
    delivered = Delivery.objects.filter(state="delivered")

    for _ in range(2):
        Courier(id).send_notices()

    eventually(lambda: list(delivered.all()) == [quick])
    receiver.release.set()
    eventually(lambda: slow in delivered.all())
    assert sorted(path for path, *_ in receiver.requests) == ["/quick", "/slow"]


@pytest.mark.parametrize(
    "leave",
    [
        lambda user: user.get().memberships.all().delete(),
        lambda user: user.get().memberships.update(role="member"),
        lambda user: user.update(is_active=False),
        lambda user: user.update(oidc_subject="olga", last_login=timezone.now() - timedelta(days=31)),
        lambda user: user.delete(),
    ],
    ids=["removed", "demoted", "deactivated", "lapsed", "deleted"],
)
def test_nothing_is_sent_for_someone_who_is_no_longer_an_owner(cast, owed, receiver, leave):
    sent = owed()

    leave(User.objects.filter(pk=cast.owner.pk))

    assert (serve(sent), receiver.requests) == (("failed", 0), [])
    page = cast.browser("admin").get("/tenants/vision/webhooks/").text
    assert "<td>olga</td>" in page and "Stopped" in page


def test_a_secret_is_of_no_use_without_the_key(owed, receiver, settings):
    sent = owed()
    assert sent.webhook.signing_secret not in Webhook.objects.get().secret

    settings.SECRET_KEY = "another"

    assert (serve(sent), receiver.requests) == (("failed", 0), [])
    assert "PUMICE_SECRET_KEY" in sent.problem


def test_a_secret_in_clear_is_sealed_and_stays_the_same(owed):
    owed()
    Webhook.objects.update(secret="in-clear")

    retention.prune()

    webhook = Webhook.objects.get()
    assert ("in-clear" in webhook.secret, webhook.signing_secret) == (False, "in-clear")
