import pytest

from controlplane.cluster.port import Unavailable
from controlplane.db.audit.models import AuditEntry
from controlplane.services import commands
from scheduler.manifests.kinds import POD_GROUP
from scheduler.manifests.names import DRAIN_COMMAND
from scheduler.plan.drains import victims_text
from tests.support.drains import choice, columns, hero_row, past_row, report, victim
from tests.support.mirror import job_row
from tests.support.rest import Rest

CHOICES = (choice("rack-b", victim("small")), choice("rack-a", victim("large", gpus=8)))
RESTING = report("cooling-off", attempts=1, cool_off_until=86400.0, choices=CHOICES)
HARMLESS = report("cancelled", choices=(choice("rack-b"),))
EVICTING = report("evicting", domain="rack-b", started_at=0.0, deadline=1800.0)
BIG = "drains/default/big/"


@pytest.fixture
def api(cast, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    return Rest(cast.api("admin"))


def command(cluster):
    return cluster.get(POD_GROUP, "default", "big")["metadata"].get("annotations", {}).get(DRAIN_COMMAND)


def test_heroes_are_listed_and_previewed(api, cluster):
    hero_row(cluster, "big", RESTING, age=60)
    hero_row(cluster, "bigger", EVICTING)
    job_row("ordinary")

    assert api.column("drains/", "name") == ["bigger", "big"]
    assert api.column("drains/?state=cooling-off", "name") == ["big"]
    drain = api.get(BIG)["drain"]
    assert (drain["cool_off_until"], drain["deadline"]) == ("1970-01-02T00:00:00Z", None)
    assert [(each["domain"], each["gpus"]) for each in drain["choices"]] == [("rack-b", 2), ("rack-a", 8)]
    assert api.get("drains/team/ordinary/", 404)["code"] == "not_found"


@pytest.mark.parametrize(
    ("drain", "verb", "chosen", "written"),
    [
        (RESTING, "start", None, f"start:rack-b:{victims_text(CHOICES[0])}"),
        (RESTING, "start", 1, f"start:rack-a:{victims_text(CHOICES[1])}"),
        (RESTING, "retry", None, f"retry:rack-b:{victims_text(CHOICES[0])}"),
        (EVICTING, "cancel", None, "cancel:rack-b:0"),
    ],
)
def test_a_command_is_stored_with_its_plan_and_audited(api, cluster, drain, verb, chosen, written):
    hero_row(cluster, "big", drain)
    shown = api.get(BIG)["drain"]["choices"][chosen] if chosen else api.get(BIG)["drain"]

    assert api.post(f"{BIG}{verb}/?confirm=other", status=409)["code"] == "unconfirmed"
    api.post(f"{BIG}{verb}/?confirm={shown['confirmation']}", chosen and {"domain": shown["domain"]}, 202)

    entry = AuditEntry.objects.get(kind="Drain")
    assert (command(cluster), entry.after["command"]) == (written, written.rpartition(":")[0])
    assert (entry.actor, entry.action, entry.name) == ("admin", verb, "default/big")


@pytest.mark.parametrize(
    ("drain", "route", "body", "status", "says"),
    [
        (EVICTING, "start/", None, 409, "rack-b is being drained"),
        (RESTING, "start/", None, 409, "would evict 1 pod of speech/small. To go ahead, send it again with ?confirm="),
        (RESTING, "retry/", None, 409, "would evict 1 pod of speech/small"),
        (EVICTING, "retry/", None, 409, "nothing to retry"),
        (RESTING, "cancel/", None, 409, "nothing to cancel"),
        (RESTING, "start/", {"domain": "rack-z"}, 400, "Choose one of: rack-b, rack-a"),
        (RESTING, "start/", {"domian": "rack-a"}, 400, "Unknown"),
        (RESTING, "start/?uid=another", None, 409, "another job has its name"),
        (report("blocked", note="Over quota."), "start/", None, 409, "Over quota."),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(api, cluster, drain, route, body, status, says):
    hero_row(cluster, "big", drain)

    assert says in api.post(BIG + route, body, status)["detail"]
    assert not command(cluster) and not AuditEntry.objects.filter(kind="Drain").exists()


def test_a_waiting_command_is_not_replaced(api, cluster):
    hero_row(cluster, "big", HARMLESS)
    api.post(f"{BIG}start/", status=202)

    assert "yet to act" in api.post(f"{BIG}retry/", status=409)["detail"]
    assert command(cluster) == "start:rack-b:none"


def test_a_cluster_that_is_down_or_has_lost_the_hero(api, cluster, monkeypatch):
    def down(*_, **options):
        raise Unavailable(0, "no answer")

    hero_row(cluster, "big", HARMLESS)
    monkeypatch.setattr(cluster, "patch", down)
    api.post(f"{BIG}start/", status=503)

    cluster.delete(POD_GROUP, "default", "big")
    api.post(f"{BIG}start/", status=404)


def test_a_tenant_learns_the_cost_but_only_its_own_victims(cast):
    victims = victim("theirs", pods=3), victim("ours", namespace="vision", queue="vision")
    drain = report("planned", choices=(choice("rack-a", *victims),))
    job_row("big", namespace="vision", tenant="vision", **columns(drain))
    past_row("big", *victims, namespace="vision", tenant="vision")
    member = Rest(cast.api("member"))

    for cost in (*member.get("drains/vision/big/")["drain"]["choices"], *member.get("drains/history/")["results"]):
        assert (cost["pods"], [each["name"] for each in cost["victims"]]) == (4, ["ours"])
    assert not Rest(cast.api("other_member")).get("drains/history/")["results"]
