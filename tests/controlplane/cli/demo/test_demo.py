from collections import Counter

import pytest

from controlplane.cli.demo import Demo
from controlplane.cli.demo.driver import MAX_FINISHED, MAX_UNFINISHED_IN_A_TEAM
from controlplane.cli.demo.estate import HERO, NODES_IN_A_RACK, RACK, TEAMS
from controlplane.cli.demo.mishaps import DEAD_FOR, FIRST_DEATH, SICKENING, befall
from controlplane.cli.demo.tenants import onboard_teams
from controlplane.cli.demo.workload import DEMO_LABEL, OPENING, run_number
from controlplane.cluster.connection import use_cluster
from controlplane.cluster.port import Refused
from controlplane.cluster.quarantine import quarantining
from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import Membership, QuotaRequest, Tenant
from controlplane.sandbox import DEAD, FAULT, REJECTING, Sandbox
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import HYPER_NODE, JOB, NODE, POD, QUEUE
from scheduler.manifests.names import GROUP_NAME, HERO_ENABLED
from scheduler.state.network.fabric import fabric_of
from tests.support.waiting import eventually
from tests.support.workloads import pod_spec

TEAM_OF = {namespace: team.name for team in TEAMS for namespace in team.namespaces}


def listed(cluster, kind):
    return [decode(kind, item) for item in cluster.list(kind).items]


def step(cluster, times):
    demo = Demo(cluster)
    for _ in range(times):
        demo.step()


def set_state(cluster, queue, state):
    cluster.patch(QUEUE, "", queue, {"status": {"state": state}}, status=True)


def admit_only_to_open_queues(sandbox):
    def admission(kind, operation, new, old):
        if kind is not JOB:
            return
        if sandbox.get(QUEUE, "", TEAM_OF[new["metadata"]["namespace"]]).get("status", {}).get("state") != "Open":
            raise Refused(400, "the queue is not open")

    sandbox.admission = admission


def test_the_opening_jobs_arrive_once_the_queues_open(sandbox):
    admit_only_to_open_queues(sandbox)
    demo = Demo(sandbox, interval=3600)
    demo.start()
    eventually(lambda: len(listed(sandbox, QUEUE)) == len(TEAMS))
    for team in TEAMS:
        set_state(sandbox, team.name, "Open")

    eventually(lambda: len(listed(sandbox, JOB)) == len(OPENING))
    demo.stop()

    nodes = listed(sandbox, NODE)
    assert len(nodes) == 34
    assert sum(node.spec.unschedulable for node in nodes) == sum(bool(node.spec.taints) for node in nodes) == 1


def test_the_fabric_is_sound_and_leaves_a_few_nodes_unattached(sandbox):
    step(sandbox, 1)

    fabric = fabric_of(listed(sandbox, HYPER_NODE), listed(sandbox, NODE))

    assert not fabric.tree.faults
    assert [(tier.name, [len(each) for each in tier.members]) for tier in fabric.tiers] == [
        ("rack", [4] * 8),
        ("spine", [16, 16]),
        ("", [34]),
    ]


def test_a_closed_queue_holds_up_no_other_team(sandbox):
    step(sandbox, 1)
    for team in TEAMS:
        set_state(sandbox, team.name, "Closed" if team.name == "vision" else "Open")
    admit_only_to_open_queues(sandbox)

    step(sandbox, len(OPENING))

    assert {job.metadata.namespace for job in listed(sandbox, JOB)} == TEAM_OF.keys() - {"vision"}


def test_a_restart_carries_on_and_undoes_no_edit(tmp_path, sandbox):
    first = Sandbox(tmp_path)
    step(first, 3)
    first.delete(NODE, "", "h100-01")
    first.close()
    second = Sandbox(tmp_path)

    step(second, 17)

    step(sandbox, 20)
    assert [job.key for job in listed(second, JOB)] == [job.key for job in listed(sandbox, JOB)]
    assert len(listed(second, NODE)) == 33
    second.close()


def test_jobs_are_bounded_and_the_users_own_are_left_alone(sandbox):
    sandbox.create(JOB, {"metadata": {"name": "mine"}})
    for _ in range(3):
        step(sandbox, 60)
        waiting = [job for job in listed(sandbox, JOB) if not job.status.state.phase]
        ordinary = [job for job in waiting if job.spec.priority_class_name != HERO]
        assert len(waiting) - len(ordinary) == 1
        assert (
            max(Counter(TEAM_OF.get(job.metadata.namespace) for job in ordinary).values()) == MAX_UNFINISHED_IN_A_TEAM
        )
        for job in waiting:
            done = {"status": {"state": {"phase": "Completed"}}}
            sandbox.patch(JOB, job.metadata.namespace, job.metadata.name, done, status=True)

    step(sandbox, 1)

    finished = [job.key for job in listed(sandbox, JOB) if job.status.state.phase]
    assert len(finished) == MAX_FINISHED + 1
    assert "default/mine" in finished


def test_every_job_of_the_stream_can_run_and_a_few_fail():
    runs = [run_number(number) for number in range(len(OPENING), 1000)]

    for run in runs:
        assert run.gpus <= run.pool.gpus and 30 <= run.seconds <= 240
        assert run.workers * run.gpus <= min(run.team.most_for_one_job(run.pool), run.pool.nodes * run.pool.gpus)
        assert run.within != RACK or run.workers * run.gpus <= NODES_IN_A_RACK * run.pool.gpus
    assert sum(bool(run.exit_code) for run in runs) / len(runs) == pytest.approx(0.08, abs=0.04)


def test_an_idle_node_sickens_and_one_under_a_gang_dies_and_only_those_are_mended(sandbox):
    def faults_at(number):
        for _ in range(2):
            befall(sandbox, number)
        return {node.key: fault for node in listed(sandbox, NODE) if (fault := node.metadata.annotations.get(FAULT))}

    step(sandbox, 1)
    for group, nodes in {"hero": ("h100-01", "h100-02"), "alone": ("l4-02",), "pair": ("a100-01", "a100-02")}.items():
        for node in nodes:
            metadata = {"name": node, "labels": {DEMO_LABEL: "true"}, "annotations": {GROUP_NAME: group}}
            sandbox.create(POD, {"metadata": metadata, "spec": pod_spec(nodeName=node)})
            sandbox.patch(POD, "default", node, {"status": {"phase": "Running"}}, status=True)
    sandbox.patch(NODE, "", "l40s-01", {"metadata": {"annotations": {FAULT: DEAD}}})
    users = {"l40s-01": DEAD}

    assert faults_at(SICKENING) == users | {"l4-01": REJECTING}
    assert faults_at(FIRST_DEATH) == users | {"l4-01": REJECTING, "a100-02": DEAD}
    sandbox.patch(NODE, "", "l4-01", quarantining(sandbox.get(NODE, "", "l4-01"), "automatic", "sick"))
    assert faults_at(FIRST_DEATH + DEAD_FOR - 1) == users | {"a100-02": DEAD}
    assert faults_at(FIRST_DEATH + DEAD_FOR) == users


@pytest.fixture
def connected(sandbox):
    use_cluster(sandbox)
    yield sandbox
    use_cluster(None)


def test_the_teams_become_tenants_once_and_no_real_user_is_drafted(transactional_db, connected):
    User.objects.create_user("vision-lead")

    Demo(connected, onboard=onboard_teams).step()
    onboard_teams()

    assert {tenant.name: tenant.quotas.get().queue.capability for tenant in Tenant.objects.all()} == {
        team.name: {"nvidia.com/gpu": team.capability} | {each.pool.key: each.capability * 1000 for each in team.models}
        for team in TEAMS
    }
    assert dict(Tenant.objects.values_list("namespaces__name", "name")) == TEAM_OF
    assert Membership.objects.filter(role="owner").count() == len(TEAMS)
    assert not Membership.objects.filter(user__username="vision-lead").exists()
    assert not any(user.has_usable_password() for user in User.objects.all())
    assert [queue.key for queue in listed(connected, QUEUE) if HERO_ENABLED in queue.metadata.labels] == ["vision"]
    assert QuotaRequest.objects.get().state == "pending"
