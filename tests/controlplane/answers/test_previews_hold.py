"""Random edits through the services: the preview must be what the engine then does with the cluster as it is stored."""

import random
import time
from collections import Counter
from functools import partial

import pytest
from django.core.exceptions import ObjectDoesNotExist, ValidationError

from controlplane import public
from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import Quota, Tenant
from controlplane.services.errors import Unconfirmed, WrongState
from controlplane.services.sharing import namespace_queues, queues
from controlplane.services.sharing.previews import carry_out, preview
from controlplane.services.tenancy import quota_requests, quotas, tenants
from scheduler.engine.live import Engine
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import POD, POD_GROUP, QUEUE
from tests.support.builders import GPU, gang, node, priority_class
from tests.support.explained import create, publish_snapshot

REFUSALS = (ValidationError, WrongState, ObjectDoesNotExist)
TEAMS = ("vision", "speech")
EDITS = 45
CONFIG = public.load_config()


def settled(cluster):
    """The pods that a scheduler which starts now binds and evicts, and the jobs that it says can never run."""
    objects = [decode(kind, item) for kind in Engine.KINDS if not kind.derived for item in cluster.list(kind).items]
    plan = public.settle(public.build_state(objects), CONFIG, time.time())
    return plan, {key for key, reasons in plan.reasons.items() if any(each.permanent for each in reasons)}


def come_to_rest(cluster):
    """Victims are not made again."""
    while (plan := settled(cluster)[0]).bindings or plan.evictions:
        gone = {each.job for each in plan.evictions}
        for key in gone:
            end(cluster, key)
        for each in (each for each in plan.bindings if each.job not in gone):
            cluster.bind(each.namespace, each.name, each.uid, each.node)
            cluster.patch(POD, each.namespace, each.name, {"status": {"phase": "Running"}}, status=True)
            cluster.patch(POD_GROUP, *each.job.split("/"), {"status": {"phase": "Running"}}, status=True)
    return plan


def end(cluster, key):
    namespace, name = key.split("/")
    cluster.delete(POD, namespace, f"{name}-0", at_once=True)
    cluster.delete(POD_GROUP, namespace, name)


def submit(cluster, draw, name):
    team = draw.choice(TEAMS)
    own = [each.reference for each in Queue.objects.filter(tenant=team).order_by("key")]
    classes = {"priority": "high"} if draw.random() < 0.2 else {}
    create(
        cluster,
        gang(name, gpus=draw.choice([2, 4, 4, 8]), namespace=team, queue=draw.choice([*own, "default"]), **classes),
    )


def amounts(draw):
    guarantee, deserved, capability = sorted(draw.choices([0, 2, 2, 4, 12, 16, 24], k=3))
    if (luck := draw.random()) < 0.05:
        deserved, capability = capability, deserved
    elif luck < 0.5:
        deserved = draw.choice([guarantee, capability])
    guarantee *= draw.random() < 0.15
    return {"guarantee": {GPU: guarantee}, "deserved": {GPU: deserved}, "capability": {GPU: capability}}


def random_edit(cast, draw):
    team, name, settings, actor = draw.choice(TEAMS), draw.choice("abc"), amounts(draw), cast.admin
    row = draw.choice(list(Queue.objects.filter(namespace="").order_by("key")))
    quota = draw.choice(list(Quota.objects.all()))
    on_quota = {"actor": actor, "name": quota.name}
    on_row = {"actor": actor, "name": row.name}
    below = {"parent": draw.choice([f"cluster/{team}", f"cluster/{team}", "a"])}
    own = Queue.objects.filter(namespace=team, name=name).first()
    on_own = {"actor": actor, "namespace": team, "name": name}
    of_team = draw.choice(
        [{"priority_classes": draw.choice([[], ["high"], ["absent"]])}, {"namespaces": [f"{team}-2"]}]
    )
    seen = Tenant.objects.get(name=team).resource_version

    def approve():
        asked = quota_requests.ask_for_quota(actor=actor, quota=quota.name, reason="More", **settings)
        try:
            quota_requests.approve_request(actor=actor, pk=asked.pk)
        except REFUSALS:
            asked.delete()
            raise

    edits = [
        *[partial(quotas.update_quota, **on_quota, settings=settings, seen_version=quota.resource_version)] * 12,
        approve,
        partial(quotas.create_quota, actor=actor, tenant=team, name=f"{team}-{name}", settings=settings),
        partial(draw.choice([quotas.make_default_quota, quotas.delete_quota]), **on_quota),
        partial(queues.create_queue, actor=actor, name=name, settings=settings),
        partial(
            queues.update_queue,
            **on_row,
            settings={"parent": draw.choice([name, team])},
            seen_version=row.resource_version,
        ),
        partial(queues.delete_queue, **on_row),
        *[partial(tenants.update_tenant, actor=actor, name=team, settings=of_team, seen_version=seen)] * 2,
        partial(tenants.create_tenant, actor=actor, name=f"new-{name}", settings={}, quota=settings),
        *[partial(namespace_queues.create_namespace_queue, **on_own, settings=settings | below)] * 2,
    ]
    if own:
        update = partial(namespace_queues.update_namespace_queue, settings=settings, seen_version=own.resource_version)
        actions = (update, namespace_queues.close_namespace_queue, namespace_queues.open_namespace_queue)
        edits += [partial(each, **on_own) for each in actions]
    return draw.choice(edits)


def keys(refs):
    return {f"{each.namespace}/{each.group}" for each in refs}


def check_one(cast, cluster, edit):
    """Returns what came of it."""
    stored = cluster.list(QUEUE).version, AuditEntry.objects.count()
    try:
        shown = preview(cast.admin, edit)
    except REFUSALS as foretold:
        with pytest.raises(type(foretold)) as refusal:
            edit()
        assert str(refusal.value) == str(foretold)
        return ["refused"]
    never_before = settled(cluster)[1]
    if shown.harms:
        with pytest.raises(Unconfirmed):
            carry_out(cast.admin, edit)
    assert (cluster.list(QUEUE).version, AuditEntry.objects.count()) == stored
    carry_out(cast.admin, edit, shown.confirmation)

    plan, never = settled(cluster)
    evicted = {each.job for each in plan.evictions}
    happened = {
        "starts": {each.job for each in plan.bindings} - evicted,
        "evicts": evicted,
        "never": never - never_before,
    }
    told = {"starts": set(), "evicts": set(), "never": set()}
    if effects := shown.effects:
        stranded = (each.job for each in effects.stranded)
        told = {"starts": keys(effects.starts), "evicts": keys(effects.evicts), "never": keys(stranded)}
    assert told == happened, edit
    assert shown.harms or not (happened["evicts"] or happened["never"])
    return [name for name, jobs in happened.items() if jobs]


@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.long
def test_the_preview_is_what_then_happens(site, cast, cluster, seed):
    draw, seen = random.Random(seed), Counter()
    waiting = []
    create(cluster, node("m"), priority_class("high", 100))
    for number in range(EDITS):
        for key in draw.sample(waiting, max(0, len(waiting) - 6)):
            end(cluster, key)
        # Ages are whole seconds, so names must sort as ages do, or the clock would decide who is first.
        for letter in "xy":
            submit(cluster, draw, f"job-{number:03}{letter}")
        waiting = sorted(come_to_rest(cluster).reasons)
        publish_snapshot(cluster)
        seen.update(check_one(cast, cluster, random_edit(cast, draw)))

    assert seen.keys() == {"refused", "starts", "evicts", "never"}, seen
