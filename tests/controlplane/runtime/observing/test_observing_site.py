"""Pages, REST and the admin of a Pumice that observes."""

import pytest

from controlplane.cluster.connection import use_cluster
from controlplane.cluster.guard import ReadOnlyCluster
from controlplane.db.adoption.models import Difference
from controlplane.db.tenants.models import Tenant
from controlplane.runtime.observing.comparison import Finding, WouldDo
from controlplane.services.workloads.jobs import submit_job
from controlplane.tasks.publishing import differences as writer
from controlplane.tasks.publishing.differences import DifferenceWriter
from scheduler.manifests.kinds import JOB, QUEUE
from tests.support.builders import volcano_job
from tests.support.rest import Rest

TRAIN = Finding(WouldDo.START, "vision", "train", "Job", "vision", "Pumice would place <b>1 pod</b> on n1.", 100.0)


@pytest.fixture
def observed(cast, cluster, settings):
    cast.onboard()
    settings.OBSERVE = True
    use_cluster(ReadOnlyCluster(cluster))
    return cluster


def job():
    return volcano_job("train", queue="vision") | {"metadata": {"name": "train", "namespace": "vision"}}


@pytest.mark.parametrize(
    ("route", "body"),
    [("queues/", {"name": "new"}), ("jobs/", job()), ("tenants/", {"name": "new", "namespaces": ["new"]})],
)
def test_a_write_is_refused_with_its_cause_and_leaves_nothing(cast, observed, route, body):
    before = observed.list(QUEUE).items

    assert "only observes" in Rest(cast.api("admin")).post(route, body, 400)["detail"]

    assert observed.list(QUEUE).items == before
    assert not observed.list(JOB).items
    assert not Tenant.objects.filter(name="new").exists()


def test_a_job_can_still_be_tried(cast, observed):
    assert submit_job(actor=cast.admin, documents=job(), dry_run=True).manifest["metadata"]["name"] == "train"


@pytest.mark.parametrize("path", ["/", "/admin/"])
def test_pages_say_that_it_observes(cast, observed, settings, path):
    assert "Observing." in cast.browser("admin").get(path).text
    settings.OBSERVE = False
    assert "Observing." not in cast.browser("admin").get(path).text


@pytest.mark.parametrize(("who", "names"), [("admin", ["train"]), ("viewer", ["train"]), ("owner", [])])
def test_differences_are_for_those_who_see_everything(cast, observed, who, names):
    DifferenceWriter().write(frozenset({TRAIN}))

    assert Rest(cast.api(who)).column("differences/?state=open&would=start", "name") == names
    assert Rest(cast.api(who)).column("differences/?state=ended", "name") == []
    assert ("&lt;b&gt;1 pod" in cast.browser(who).get("/differences/").text) == bool(names)


def test_a_difference_keeps_one_row_until_it_is_pruned(db, monkeypatch):
    monkeypatch.setattr(writer, "MOST_KEPT", 1)
    write, later = DifferenceWriter().write, TRAIN._replace(began=300.0)

    write(frozenset({TRAIN}))
    write(frozenset({TRAIN._replace(ended=200.0), later}))
    assert [row.ended_at and row.ended_at.timestamp() for row in Difference.objects.order_by("began_at")] == [200, None]

    DifferenceWriter().write(frozenset())
    assert [(row.began_at.timestamp(), bool(row.ended_at)) for row in Difference.objects.all()] == [(300, True)]
