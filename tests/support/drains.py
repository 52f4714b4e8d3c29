"""Builders for drain reports, and for the rows that hold them."""

from datetime import timedelta

import msgspec
from django.utils import timezone

from controlplane.db.drains.models import Drain
from scheduler.manifests.kinds import POD_GROUP
from scheduler.plan.drains import DomainChoice, DrainReport, VictimJob
from tests.support.mirror import job_row


def victim(name, *, namespace="speech", queue="speech", pods=1, gpus=2, whole=True):
    return VictimJob(namespace, name, name, queue, pods, gpus, whole)


def choice(domain, *victims):
    return DomainChoice(domain, 1, 4, sum(each.gpus for each in victims), sum(each.pods for each in victims), victims)


def report(state, **fields):
    return DrainReport(**{"state": state, "note": "A note.", "attempts": 0, "max_attempts": 3} | fields)


def columns(drain):
    return {"drain": msgspec.to_builtins(drain), "drain_state": drain.state}


def hero_row(cluster, name, drain, *, namespace="default", **others):
    """A bare PodGroup, in the cluster and in the mirror."""
    group = cluster.create(POD_GROUP, {"metadata": {"namespace": namespace, "name": name}, "spec": {"minMember": 1}})
    return job_row(name, namespace=namespace, kind="PodGroup", uid=group["metadata"]["uid"], **columns(drain), **others)


def past_row(name, *victims, namespace="default", age=600, **others):
    cost, started = choice("rack-1", *victims), timezone.now() - timedelta(seconds=age)
    defaults = {
        **dict.fromkeys(("uid", "group", "name", "title"), name),
        **{field: getattr(cost, field) for field in ("domain", "nodes", "gpus", "pods")},
        "kind": "PodGroup",
        "victims": msgspec.to_builtins(victims),
        "started_at": started,
        "ended_at": started + timedelta(seconds=95),
        "outcome": "completed",
    }
    return Drain.objects.create(namespace=namespace, **defaults | others)
