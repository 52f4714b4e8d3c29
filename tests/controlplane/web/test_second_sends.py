import re
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, SentForm, User
from controlplane.db.audit.models import AuditEntry
from controlplane.services import commands
from controlplane.services.accounts import sent_forms, tokens
from controlplane.services.credentials import prune_expired
from controlplane.services.errors import ClusterDown
from controlplane.services.tenancy.members import invite_member
from controlplane.services.workloads import jobs
from scheduler.manifests.kinds import JOB, NODE
from tests.support.mirror import node_row

TOKEN = {"name": "nightly", "scope": "read", "days": "7"}
JOB_FORM = {"name": "train", "namespace": "default", "queue": "default", "image": "busybox", "replicas": 1}


def filled(client, path, typed):
    return typed | {"csrfmiddlewaretoken": re.search(r'middlewaretoken" value="(\w+)"', client.get(path).text)[1]}


def twin(client):
    """The same browser, before it has had the answer."""
    other = Client(enforce_csrf_checks=True)
    other.cookies = deepcopy(client.cookies)
    return other


def secret_in(response):
    return "".join(re.findall(r"pumice_[\w-]{43}", response.text))


@pytest.fixture
def admin(cast):
    return cast.browser("admin", enforce_csrf_checks=True)


def test_a_secret_is_shown_again_only_to_its_sender_and_is_not_stored(cast, admin):
    form = filled(admin, "/tokens/", TOKEN)
    secret = secret_in(admin.post("/tokens/", form))
    again = admin.post("/tokens/", form)
    assert secret and secret_in(again) == secret and "no-store" in again["Cache-Control"]
    assert secret not in str(list(SentForm.objects.values()))

    before, colleague = twin(admin), cast.browser("viewer")
    colleague.cookies["pumice_csrf"] = admin.cookies["pumice_csrf"].value
    admin.logout()
    for other in (colleague, Client(), admin, before):
        refused = other.post("/tokens/", form)
        assert refused.status_code == 409 and not secret_in(refused) and not refused.cookies
    assert ApiToken.objects.count() == 1


def test_a_late_reload_neither_shows_the_secret_nor_makes_another(admin):
    admin.post("/tokens/", form := filled(admin, "/tokens/", TOKEN))
    SentForm.objects.update(shown_until=timezone.now() - timedelta(seconds=1))
    late = admin.post("/tokens/", form)
    assert "sent already" in late.text and not secret_in(late) and ApiToken.objects.count() == 1
    prune_expired()
    assert SentForm.objects.get().answer == ""


@pytest.mark.django_db(transaction=True)
def test_two_sends_in_flight_do_the_work_once(admin, monkeypatch):
    form, waits, create = filled(admin, "/tokens/", TOKEN), threading.Event(), tokens.create_token

    class Clock:
        monotonic = sent_forms.time.monotonic

        def sleep(_):
            waits.set()

    def send(client):
        try:
            return secret_in(client.post("/tokens/", form))
        finally:
            connection.close()

    monkeypatch.setattr(sent_forms, "time", Clock)
    monkeypatch.setattr(tokens, "create_token", lambda **given: waits.wait(20) and create(**given))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(send, [twin(admin), twin(admin)])
    assert first and first == second and ApiToken.objects.count() == 1


def test_a_send_waits_only_so_long_and_outlives_a_dead_process(db, monkeypatch):
    assert sent_forms.Send("a").claim() is None
    monkeypatch.setattr(sent_forms, "PATIENCE_S", 0.1)
    with pytest.raises(sent_forms.StillInFlight):
        sent_forms.Send("a").claim()
    SentForm.objects.update(expires_at=timezone.now())
    monkeypatch.undo()
    assert sent_forms.Send("a").claim() is None


def test_joining_twice_signs_in_whether_or_not_the_first_answer_arrived(cast):
    path = f"/join/{invite_member(actor=cast.owner, tenant='vision')[1]}/"
    heard, password = Client(enforce_csrf_checks=True), "a long new password"
    form = filled(heard, path, {"username": "new", "password": password, "password_again": password})
    deaf, first = twin(heard), heard.post(path, form)
    for client in (deaf, heard):
        assert client.post(path, form)["Location"] == first["Location"]
        assert client.get(first["Location"]).context["user"] == User.objects.get(username="new")


def test_a_form_of_one_page_can_be_undone_and_sent_again(admin, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    cluster.create(NODE, {"metadata": {"name": node_row("n1").name}})
    form = filled(admin, "/tokens/", {})
    for verb in ("cordon", "cordon", "uncordon", "cordon"):
        admin.post(f"/nodes/n1/{verb}/", form)
    assert cluster.get(NODE, "", "n1")["spec"]["unschedulable"]
    assert AuditEntry.objects.count() == 3


def test_what_did_nothing_is_worked_out_again(admin, cluster, monkeypatch):
    def down(**_):
        raise ClusterDown("The cluster is down.")

    form = filled(admin, "/jobs/new/", JOB_FORM)
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "submit_job", down)
        patch.setattr(jobs, "delete_job", down)
        assert "is down" in admin.post("/jobs/new/", form).text
        assert admin.post("/jobs/default/train/delete/", form)["Location"] == "/jobs/default/train/"
    assert "dry run passed" in admin.post("/jobs/new/", form | {"dry_run": ""}).text
    assert not SentForm.objects.exists()

    assert admin.post("/jobs/new/", form)["Location"] == admin.post("/jobs/new/", form)["Location"]
    assert "exists already" in admin.post("/jobs/new/", form | {"dry_run": ""}).text
    assert admin.post("/jobs/default/train/delete/", form)["Location"] == "/jobs/"
    assert not cluster.list(JOB).items
