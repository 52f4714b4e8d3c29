"""Fills the database as a month of use would: the cluster through the engine and the publishers, and its history."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import cast

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from benchmarks.stores import Stores
from controlplane.answers.encoding import SnapshotContents, SnapshotHeader, encode_part
from controlplane.cluster.cache import Cache
from controlplane.db.accounts.models import Role, User
from controlplane.db.audit.models import AuditEntry
from controlplane.db.drains.models import Drain, Outcome
from controlplane.db.explain.models import Snapshot, SnapshotPart
from controlplane.db.mirror.models import Node, SchedulerHealth, TrendSample
from controlplane.db.tenants.models import MemberRole, Tenant
from controlplane.db.usage.days import sum_next_day
from controlplane.db.usage.models import SAMPLE_INTERVAL_S, JobRecord, JobWait, PodRun, Price
from controlplane.runtime.health import Health
from controlplane.services.credentials import issue_token
from controlplane.services.tenancy.members import invite_member
from controlplane.tasks import fairshare
from controlplane.tasks.publishing.mirror import MirrorWriter
from controlplane.tasks.publishing.snapshot import SnapshotWriter
from controlplane.tasks.publishing.usage import Bookkeeper
from scheduler.engine.config import DEFAULT, default_config
from scheduler.engine.live import Engine
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import read
from scheduler.manifests.meta import Json

RACK, SPINE, DAY = 16, 512, 86400
MODELS = ("H100", "A100", "L40S")

Document = tuple[kinds.Kind, Json]


@dataclass(frozen=True)
class Size:
    nodes: int = 5000
    #: A tenth of them wait.
    jobs: int = 10_000
    pods: int = 100_000
    tenants: int = 20
    #: Of each tenant: queues below its own, each with a namespace and a member.
    teams: int = 5
    #: Pods that ended in the last 30 days. There are half as many audit entries.
    runs: int = 100_000
    #: Of the trend and the ledger.
    minutes: int = 1440

    def team(self, number: int) -> tuple[str, str]:
        """The tenant, and the name of the team's queue and namespace."""
        number %= self.tenants * self.teams
        return f"org-{number % self.tenants}", f"team-{number}"


def fill(size: Size) -> None:
    """`admin` is an admin, and `team-0` an owner of `org-0`, where the job `team-0/waits-0` waits for a rack."""
    now, dice = time.time(), random.Random(0)
    _people(size)
    _history(size, now, dice)
    stores, engine = Stores(), Engine(default_config())
    for kind, document in _cluster(size, now, dice):
        stores.store(kind).put(obj := read(kind, document))
        engine.put(obj)
    groups = stores.store(kinds.POD_GROUP)
    for key, phase in engine.session(now).phases.items():
        if group := groups.get(key):
            meta = replace(group.metadata, resource_version="2")
            groups.put(group := replace(group, metadata=meta, status=replace(group.status, phase=phase)))
            engine.put(group)
    engine.session(now)
    cache = cast("Cache", stores)
    mirror, bookkeeper, snapshots = MirrorWriter(cache), Bookkeeper(cache, lambda _: {}), SnapshotWriter(cache, _header)
    mirror.offer(changes := engine.changes())
    bookkeeper.offer(changes)
    mirror.flush(Health("benchmark", True, False, now, 0.01, 2, 0, ()), lambda: True)
    bookkeeper.flush(lambda: True)
    snapshots.flush(lambda: True)
    while sum_next_day():
        pass
    for ago in range(size.minutes * 60, -1, -SAMPLE_INTERVAL_S):
        if report := engine.fairshare(now + size.minutes * 60 - ago):
            fairshare.save(report, now - ago)


def change_a_node(turn: int, *, in_snapshot: bool) -> None:
    """Cordons the first node, or lifts that, and writes what the publishers of a live worker would."""
    kind, document = next(_fabric(["gpu-0000"]))
    cordoned = time.time() // 5 % 2 == 1
    with transaction.atomic():
        SchedulerHealth.objects.update(reported_at=timezone.now())
        Node.objects.filter(key="gpu-0000").update(version=turn, state="cordoned" if cordoned else "ready")
        if in_snapshot:
            node, snapshot = read(kind, document | {"spec": {"unschedulable": cordoned}}), Snapshot.objects.get()
            data = b"".join(encode_part(SnapshotContents(_header(), {kind.name: {node.key: node}})))
            SnapshotPart.objects.create(series=snapshot.series, number=snapshot.head + 1, whole=False, data=data)
            Snapshot.objects.update(head=snapshot.head + 1, taken_at=time.time())


def _header() -> SnapshotHeader:
    return SnapshotHeader(DEFAULT)


def _people(size: Size) -> None:
    admin = User.objects.create_user("admin", role=Role.ADMIN)
    for number in range(size.tenants * size.teams):
        org, team = size.team(number)
        tenant, first = Tenant.objects.get_or_create(name=org)
        if first:
            tenant.quotas.create(name=org)
        user = User.objects.create_user(team)
        tenant.memberships.create(user=user, role=MemberRole.OWNER if first else MemberRole.MEMBER)
        tenant.namespaces.create(name=team)
        quota = tenant.quotas.create(name=team, is_default=first)
        quota.requests.create(capability={names.GPU: "4096"}, reason="A larger model.", requested_by=user)
        invite_member(actor=admin, tenant=org)
        issue_token(actor=user, user=user, name="scripts")


def _history(size: Size, now: float, dice: random.Random) -> None:
    runs: list[PodRun] = []
    waits, records = [], []
    while len(runs) < size.runs:
        (org, team), job = size.team(dice.randrange(10**6) if runs else 0), f"past-{len(runs)}"
        seconds = min(int(dice.lognormvariate(9, 1.3)), 10 * DAY)
        started = int(now) - seconds - dice.randrange(30 * DAY - seconds)
        booked = {"tenant": org, "namespace": team, "queue": team, "gpu_model": dice.choice(MODELS), "started": started}
        waits.append(JobWait(uid=job, seconds=int(dice.expovariate(1 / 900)), **booked))
        times = dict.fromkeys(("created_at", "started_at"), datetime.fromtimestamp(started, UTC))
        place = {"tenant": org, "namespace": team, "queue": team, "name": job, "kind": "Job", "deleted": True}
        ended = datetime.fromtimestamp(started + seconds, UTC)
        records.append(JobRecord(uid=job, state="succeeded", ended_at=ended, **place, **times))
        for i in range(dice.choice((1, 1, 2, 4, 8, 16))):
            pod = {"uid": f"{job}-{i}", "pod": f"{job}-{i}", "job": job, "node": "gpu-0000"}
            runs.append(PodRun(thousandths=8000, ended=started + seconds + i, **pod, **booked))
    PodRun.objects.bulk_create(runs[: size.runs], batch_size=1000)
    JobRecord.objects.bulk_create(records, batch_size=1000)
    JobWait.objects.bulk_create(waits, batch_size=1000)
    for model in MODELS:
        for ago, price in ((90, 3), (10, 2)):
            Price.objects.create(gpu_model=model, valid_from=timezone.now().date() - timedelta(ago), per_hour=price)
    tenants, moment, entries = {each.name: each for each in Tenant.objects.all()}, timezone.now(), []
    for i in range(size.runs // 2):
        org, team = size.team(i)
        change = {"action": ("create", "suspend", "delete")[i % 3], "kind": "Job", "after": {"queue": team, "gpus": 8}}
        who = {"actor": team, "tenant": tenants[org], "tenant_name": org}
        entries.append(AuditEntry(at=moment - timedelta(minutes=i), name=f"{team}/past-{i}", **change, **who))
    AuditEntry.objects.bulk_create(entries, batch_size=1000)
    figures = dict.fromkeys(("gpus", "gpus_allocated", "gpus_pending", "jobs_running", "jobs_waiting"), size.nodes * 8)
    minute = moment.replace(second=0, microsecond=0)
    TrendSample.objects.bulk_create(TrendSample(minute - timedelta(minutes=i), **figures) for i in range(size.minutes))
    for i in range(size.tenants * size.teams):
        (org, team), began = size.team(i), moment - timedelta(hours=i + 1)
        hero = dict.fromkeys(("uid", "group", "name", "title"), f"hero-{i}") | {"kind": "Job", "domain": "rack-000"}
        times = {"started_at": began, "ended_at": began + timedelta(minutes=5), "outcome": Outcome.COMPLETED}
        Drain.objects.create(namespace=team, tenant=org, queue=team, nodes=RACK, gpus=64, pods=8, **hero, **times)


def _cluster(size: Size, now: float, dice: random.Random) -> Iterator[Document]:
    """Every GPU is taken but for some on the first node of each rack. Pods without GPUs make up the number."""
    nodes = [f"gpu-{i:04}" for i in range(size.nodes)]
    yield from _fabric(nodes)
    slots = [node for i, node in enumerate(nodes) for _ in range(8 if i % RACK else 4)]
    waiting, held = size.jobs // 10, [0] * (size.tenants * size.teams)
    running, helpers = size.jobs - waiting, max(0, size.pods - len(slots) - 4 * waiting)
    for i in range(running):
        on = slots[i * len(slots) // running : (i + 1) * len(slots) // running]
        extra = dice.choices(nodes, k=(i + 1) * helpers // running - i * helpers // running)
        held[i % len(held)] += len(on)
        tasks = {"worker": (1, on), "loader": (0, extra)}
        yield from _job(f"runs-{i}", size.team(i)[1], tasks, now - dice.randrange(600, 5 * DAY), rack=False)
    for i in range(waiting):
        created = now - dice.randrange(60, DAY)
        yield from _job(f"waits-{i}", size.team(i)[1], {"worker": (8, [""] * 4)}, created, rack=i % 3 == 0)
    for number, gpus in enumerate(held):
        org, team = size.team(number)
        # Half of the queues are at their limit. All deserve what they hold, so nobody can reclaim.
        spec = {"capability": {names.GPU: gpus + 256 * (1 - number % 2)}, "deserved": {names.GPU: gpus}, "parent": org}
        meta = _named(team, labels={names.TENANT: org})
        yield kinds.QUEUE, meta | {"spec": spec | {"allowedNamespaces": [team]}, "status": {"state": "Open"}}
        if number < size.tenants:
            spec = {"deserved": {names.GPU: sum(held[number :: size.tenants])}}
            yield kinds.QUEUE, _named(org, labels={names.TENANT: org}) | {"spec": spec, "status": {"state": "Open"}}
        yield kinds.NAMESPACE_QUEUE, _named("trials", namespace=team) | {"spec": {"parent": f"cluster/{team}"}}


def _named(name: str, **more: object) -> Json:
    return {"metadata": {"name": name, "uid": f"{more.get('namespace', '')}.{name}", "resourceVersion": "1", **more}}


def _fabric(nodes: list[str]) -> Iterator[Document]:
    status = {"allocatable": {"cpu": "96", "memory": "768Gi", "pods": "110", names.GPU: "8"}}
    for i, name in enumerate(nodes):
        labels = {names.HOSTNAME: name, names.GPU_MODEL: MODELS[i // SPINE % len(MODELS)], "kubernetes.io/os": "linux"}
        yield kinds.NODE, _named(name, labels=labels) | {"status": status}
    racks = [f"rack-{i:03}" for i in range(-(-len(nodes) // RACK))]
    for tier, kind, of, inside, count in ((1, "rack", "Node", nodes, RACK), (2, "spine", "HyperNode", racks, 32)):
        for at in range(0, len(inside), count):
            members = [{"type": of, "selector": {"exactMatch": {"name": each}}} for each in inside[at : at + count]]
            spec = {"tier": tier, "tierName": kind, "members": members}
            yield kinds.HYPER_NODE, _named(f"{kind}-{at // count:03}") | {"spec": spec}


def _job(name: str, team: str, tasks: dict[str, tuple[int, list[str]]], at: float, *, rack: bool) -> Iterator[Document]:
    """A Volcano Job, its PodGroup and its pods. A task is its GPUs for each pod, and its pods' nodes or ""."""
    created = datetime.fromtimestamp(int(at), UTC).isoformat()
    meta = {"namespace": team, "creationTimestamp": created}
    head, pods = _named(name, **meta), sum(len(on) for _, on in tasks.values())
    uid, status = head["metadata"]["uid"], {"phase": "Running" if all(tasks["worker"][1]) else "Pending"}
    meta["ownerReferences"] = [
        {"apiVersion": kinds.BATCH, "kind": "Job", "name": name, "uid": uid, "controller": True}  # type: ignore[assignment]
    ]
    specs = []
    for task, (gpus, on) in tasks.items():
        request = {"cpu": 4 * gpus or 1, "memory": f"{32 * gpus or 4}Gi"} | ({names.GPU: gpus} if gpus else {})
        main = {"name": "main", "image": "trainer:1", "command": ["train"], "resources": {"requests": request}}
        spec = {"schedulerName": names.SCHEDULER_NAME, "containers": [main]}
        specs.append({"name": task, "replicas": len(on), "template": {"spec": spec}})
        notes = {names.GROUP_NAME: f"{name}-{uid}", "volcano.sh/task-spec": task}
        for i, node in enumerate(on):
            pod = {"spec": spec | {"nodeName": node}, "status": status | {"startTime": created if node else None}}
            yield kinds.POD, _named(f"{name}-{task}-{i}", annotations=notes, **meta) | pod
    shared = {"queue": team, "networkTopology": {"mode": "hard", "highestTierAllowed": 1} if rack else None}
    needs = {names.GPU: sum(gpus * len(on) for gpus, on in tasks.values())}
    group = shared | {"minMember": pods, "minResources": needs}
    yield kinds.POD_GROUP, _named(f"{name}-{uid}", **meta) | {"spec": group, "status": status}
    yield kinds.JOB, head | {"spec": shared | {"minAvailable": pods, "tasks": specs}, "status": {"state": status}}
