import pytest

from controlplane.selectors.hardware.nodes import get_node, list_nodes
from controlplane.selectors.overview import gpus_held, scheduler_health
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.workloads.events import job_events
from controlplane.selectors.workloads.jobs import job_facets, list_jobs
from scheduler.manifests.kinds import EVENT, NAMESPACE
from scheduler.reasons.causes import Cause, CauseCode, NodeCount
from scheduler.reasons.nodes import NodesUnfit
from tests.support.mirror import health_row, job_row, node_row


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Evicted for speech/asr-7 in queue speech.", "Evicted for (in use) in queue (in use)."),
        ("Evicted for vision/train of Queue vision", None),
        ("Needs 8 nvidia.com/gpu in namespace/lab; 0/2 pods do speechless work", None),
        ("had untolerated taint {team: speech}", "had untolerated taint {team: (in use)}"),
        ("with the untolerated taint team=speech:NoSchedule", "with the untolerated taint (in use)"),
        ("with the untolerated taint team=vision:NoSchedule", None),
    ],
)
def test_only_other_tenants_names_are_hidden(cast, text, shown):
    assert redactor_for(cast.member).prose(text) == (shown or text)


def test_a_shared_node_does_not_say_whom_it_is_kept_for(cast):
    taints = [{"key": "team", "value": "speech", "effect": "NoSchedule"}, {"key": "spot", "effect": "NoSchedule"}]
    node_row("n", labels={"team": "speech", "zone": "a"}, taints=taints)

    for node in (get_node(actor=cast.member, name="n"), list_nodes(actor=cast.member)[:5][0]):
        assert (node.labels, [taint["key"] for taint in node.taints]) == ({"zone": "a"}, ["(in use)", "spot"])
    assert get_node(actor=cast.viewer, name="n").taints == taints


def test_a_jobs_reasons_and_events_name_no_other_tenant(cast, cluster):
    taint = "team=speech:NoSchedule"
    reason = NodesUnfit(1, 0, {}, 1, (NodeCount(Cause(CauseCode.TAINT, label=taint), 1),))
    job = job_row("train", namespace="vision", tenant="vision", reasons=[reason])
    cluster.create(NAMESPACE, {"metadata": {"name": "vision"}})
    event = {"metadata": {"namespace": "vision", "name": "e"}, "message": "Gave way to speech/asr."}
    cluster.create(EVENT, event | {"involvedObject": {"kind": "PodGroup", "name": "train"}})

    for who, named in ((cast.member, False), (cast.viewer, True)):
        (row,) = list_jobs(actor=who)
        assert ("speech" in f"{row.reasons} {row.reason_summary}") is named
        assert ("speech" in job_events(actor=who, job=job).events[0].message) is named


def test_jobs_and_health_are_a_tenants_own(cast):
    for tenant in ("vision", "speech"):
        job_row("train", namespace=tenant, tenant=tenant, queue=tenant, state="running")
    health_row(problems=["Queue speech cannot be read."])

    assert [job.tenant for job in list_jobs(actor=cast.viewer, tenant="speech")] == ["speech"]
    assert not list_jobs(actor=cast.member, tenant="speech")
    assert job_facets(actor=cast.member).tenants == ["vision"]
    assert gpus_held(actor=cast.member) == 8
    assert "speech" not in str(scheduler_health(actor=cast.member).problems)
