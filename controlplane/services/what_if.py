"""A dry run of changes: who would start, and who would be evicted."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError

from controlplane.answers.questions import Subject, WhatIfQuestion, tried_config
from controlplane.answers.reader import latest
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind, Node, Queue
from controlplane.db.tenants.models import AMOUNT_FIELDS, MemberRole, Quota
from controlplane.inputs.documents import InputError
from controlplane.offline.answer import WhatIf
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.scope import namespaces_of, sees_all, tenants_of, visible
from controlplane.selectors.workloads.jobs import get_job
from controlplane.services.checks import NAME_RULE
from controlplane.services.quantities import parse_time
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.namespace_queues import (
    NamespaceQueueSettings,
    create_namespace_queue,
    update_namespace_queue,
)
from controlplane.services.sharing.previews import as_admin, told_to, tried
from controlplane.services.sharing.queues import QueueSettings, create_queue, update_queue
from controlplane.services.sharing.rehearsal import rehearsed
from controlplane.services.tenancy.quotas import update_quota
from controlplane.services.time.reservation_settings import ReservationSettings, spec_with
from controlplane.services.workloads.jobs import submit_job
from controlplane.services.writing import reaching_cluster
from scheduler.engine.config import ConfigError
from scheduler.explain.answers import Patch
from scheduler.manifests.dns import is_dns_label, is_dns_subdomain
from scheduler.manifests.kinds import JOB, NODE, RESERVATION
from scheduler.manifests.names import DEFAULT_QUEUE, MAX_RUNTIME
from scheduler.manifests.time.attempts import whole_seconds
from scheduler.queues.references import IN_CLUSTER

MOST_QUEUES = 50
MOST_LIMITS = 50
#: No stored Reservation can have this name.
TRIED_RESERVATION = "(tried)"
MOST_NODES = 1000
MOST_PODS = 10_000
MAX_CONFIG_BYTES = 64 * 1024

Settings = Mapping[str, Any]


def try_changes(
    *,
    actor: User,
    queues: Mapping[str, Settings] | None = None,
    cordon: Sequence[str] = (),
    uncordon: Sequence[str] = (),
    config: str = "",
    job: object = None,
    namespace: str = "",
    limits: Mapping[str, str] | None = None,
    reservation: ReservationSettings | None = None,
) -> WhatIf:
    """All the changes together. Writes nothing. Raises NoAnswer, PermissionDenied, ValidationError or ClusterDown.

    `queues` maps a queue's key to its `QueueSettings` or `NamespaceQueueSettings`; one that does not exist is created.
    A setting that is given replaces the queue's own whole. They are saved in a rehearsal, in their order, so that
    whatever would refuse them does.
    `config` is the text of a scheduler config. `job` and `namespace` are as for `submit_job`. A tenant's member may
    ask only about its own submissions, and an owner also about its quotas' amounts and its NamespaceQueues.
    `limits` maps the `namespace/name` of jobs that the actor can see to time limits.
    """
    queues = dict(queues or {})
    if not (sees_all(actor) or tenants_of(actor).exists()):
        raise PermissionDenied("Only an admin, a viewer or a member of a tenant can ask what if.")
    if (cordon or uncordon or config.strip() or reservation is not None) and not sees_all(actor):
        raise PermissionDenied("Only an admin or a viewer can ask about nodes, reservations or the scheduler's config.")
    if not (queues or cordon or uncordon or config.strip() or limits or job is not None or reservation is not None):
        raise ValidationError(
            "Give a change: to a queue, to nodes or to the config, a time limit, a reservation, or a job to submit."
        )
    if len(queues) > MOST_QUEUES:
        raise ValidationError({"queues": f"Change at most {MOST_QUEUES} queues at once."})
    for key, settings in queues.items():
        _check_askable(actor, key, settings)
    patches, other_config = _node_patches(cordon, uncordon), _checked_config(config) if config.strip() else b""
    if job is not None:
        patches.append(_submission(actor, job, namespace))
    if reservation is not None:
        patches.append(_booking(reservation))
    question = WhatIfQuestion((), tuple(patches), other_config, redactor_for(actor), _limits(actor, limits or {}))
    latest()

    def save_all() -> None:
        for key, settings in queues.items():
            with told_to(actor, key):
                _save(as_admin(actor), key, settings)

    return tried(question, rehearsed(save_all) if queues else None).effects


def _save(admin: User, key: str, settings: Any) -> None:
    namespace, _, name = key.rpartition("/")
    with reaching_cluster() as cluster:
        live = queue_store.find(cluster, name, namespace)
    given: dict[str, Any] = {"actor": admin, "name": name, "settings": settings}
    if live:
        given["seen_version"] = queue_store.mirror(live).resource_version
    if namespace:
        (update_namespace_queue if live else create_namespace_queue)(namespace=namespace, **given)
    elif Quota.objects.filter(name=name).exists():
        given.setdefault("seen_version", "")
        update_quota(**given)
    else:
        (update_queue if live else create_queue)(**given)


def _check_askable(actor: User, key: str, settings: Settings) -> None:
    namespace, _, name = key.rpartition("/")
    if not is_dns_subdomain(name) or ("/" in key and not is_dns_label(namespace)):
        raise ValidationError({"queues": f"{key[:80]!r} is neither a queue's name nor namespace/name. {NAME_RULE}"})
    known = (NamespaceQueueSettings if namespace else QueueSettings).__annotations__
    if unknown := sorted(settings.keys() - known.keys()):
        raise ValidationError({"queues": f"{key} has no setting {unknown[0][:80]!r}. Use: {', '.join(known)}."})
    if not (sees_all(actor) or _could_have(actor, namespace, name, settings)):
        raise PermissionDenied(
            "A tenant's owner can ask only about the amounts of its own quotas, and about its own NamespaceQueues."
        )


def _could_have(actor: User, namespace: str, name: str, settings: Settings) -> bool:
    """The answer is the same for another tenant's queue as for one that does not exist."""
    if not namespace:
        owned = Quota.objects.filter(name=name, tenant__in=tenants_of(actor, role=MemberRole.OWNER))
        return settings.keys() <= set(AMOUNT_FIELDS) and owned.exists()
    parent = settings.get("parent", "")
    own = visible(Queue, actor).filter(namespace="").values_list("name", flat=True)
    in_reach = not parent.startswith(IN_CLUSTER) or parent.removeprefix(IN_CLUSTER) in {*own, DEFAULT_QUEUE}
    return in_reach and namespace in namespaces_of(actor, role=MemberRole.OWNER)


def _node_patches(cordon: Sequence[str], uncordon: Sequence[str]) -> list[Patch]:
    patches = []
    for field, names in (("cordon", cordon), ("uncordon", uncordon)):
        if len(names) > MOST_NODES:
            raise ValidationError({field: f"Name at most {MOST_NODES:,} nodes."})
        found = Node.objects.filter(name__in=list(filter(is_dns_subdomain, names))).values_list("name", flat=True)
        if missing := sorted(set(names) - set(found)):
            raise ValidationError({field: f"There is no node {missing[0][:80]!r}."})
        merge = {"spec": {"unschedulable": field == "cordon"}}
        patches += [Patch(NODE.name, "", name, merge=merge) for name in sorted(set(names))]
    if both := sorted(set(cordon) & set(uncordon)):
        raise ValidationError({"uncordon": f"{both[0]} is to be cordoned too. Name it once."})
    return patches


def _booking(settings: ReservationSettings) -> Patch:
    try:
        return Patch(RESERVATION.name, "", TRIED_RESERVATION, create={"spec": spec_with(settings)})
    except ValidationError as error:
        by_field = error.message_dict if hasattr(error, "error_dict") else {NON_FIELD_ERRORS: error.messages}
        problems = [
            text if field == NON_FIELD_ERRORS else f"{field}: {text}" for field, own in by_field.items() for text in own
        ]
        raise ValidationError({"reservation": problems}) from None


def _limits(actor: User, limits: Mapping[str, str]) -> tuple[tuple[Subject, int], ...]:
    if len(limits) > MOST_LIMITS:
        raise ValidationError({"limits": f"Give at most {MOST_LIMITS} jobs a limit at once."})
    found = []
    for key, text in limits.items():
        namespace, _, name = key.partition("/")
        try:
            if not (is_dns_label(namespace) and is_dns_subdomain(name)):
                raise Job.DoesNotExist
            job = get_job(actor=actor, namespace=namespace, name=name)
            if job.ended_at or job.ready or job.kind not in (JobKind.JOB, JobKind.POD_GROUP):
                raise ValidationError(f"{key} does not wait to be placed.")
            found.append((Subject.of(job), whole_seconds(parse_time(MAX_RUNTIME, text))))
        except Job.DoesNotExist:
            raise ValidationError({"limits": f"There is no job {key[:80]!r}. Write it as namespace/name."}) from None
        except ValidationError as error:
            raise ValidationError({"limits": error.messages}) from None
    return tuple(found)


def _checked_config(text: str) -> bytes:
    data = text.encode(errors="replace")
    if len(data) > MAX_CONFIG_BYTES:
        raise ValidationError({"config": f"The config is larger than {MAX_CONFIG_BYTES // 1024} KiB."})
    try:
        tried_config(data)
    except (ConfigError, InputError) as error:
        raise ValidationError({"config": f"{error}."}) from None
    return data


def _submission(actor: User, documents: object, namespace: str) -> Patch:
    manifest = submit_job(actor=actor, documents=documents, dry_run=True, namespace=namespace).manifest
    if (pods := sum(task.get("replicas") or 0 for task in manifest["spec"]["tasks"])) > MOST_PODS:
        raise ValidationError({"job": f"It has {pods:,} pods, and a job that is only tried may have {MOST_PODS:,}."})
    return Patch(JOB.name, manifest["metadata"]["namespace"], manifest["metadata"]["name"], create=manifest)
