"""An admin books nodes for some queues, or for maintenance.

Each service raises PermissionDenied, ValidationError by setting, Reservation.DoesNotExist, StaleEdit or ClusterDown.
The row that one returns gets its nodes, and the jobs in its way, once the scheduler has seen it.
One that would evict jobs raises Unconfirmed, unless `confirm` is that of a Preview with those jobs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import msgspec
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.admission.review import Admission
from controlplane.answers.desk import desk
from controlplane.answers.questions import ReservationQuestion
from controlplane.cluster.port import Cluster, Conflict, NotFound, Refused
from controlplane.db.accounts.models import User
from controlplane.db.mirror import tables
from controlplane.db.mirror.models import Job, JobState, Queue, Reservation
from controlplane.db.mirror.reservations import reservation_row
from controlplane.db.tenants.models import Tenant
from controlplane.offline.answer import NoAnswer, WhatIf
from controlplane.selectors.scope import sees_all
from controlplane.selectors.time.reservations import get_reservation
from controlplane.services.audit import record_change
from controlplane.services.checks import NAME_RULE
from controlplane.services.errors import StaleEdit
from controlplane.services.permissions import require_admin
from controlplane.services.sharing.previews import UNKNOWN_HARM, Preview
from controlplane.services.time.reservation_settings import ReservationSettings, refusal_of, spec_with
from controlplane.services.writing import despite_conflicts, find_object, reaching_cluster
from scheduler.explain.answers import Harm, JobRef
from scheduler.manifests.codec import read
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.gpus import whole_gpus
from scheduler.manifests.kinds import RESERVATION
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Unreadable
from scheduler.manifests.time import reservation as manifests

T = TypeVar("T")
NO_CRD = "This cluster has no Reservation CRD. Run `pumice crds | kubectl create -f -`, and try again."


def create_reservation(*, actor: User, name: str, settings: ReservationSettings, confirm: str = "") -> Reservation:
    require_admin(actor, "reserve nodes")
    return store_new(actor, _new(name, spec_with(settings)), confirm)


def update_reservation(
    *, actor: User, name: str, settings: ReservationSettings, seen_version: str | None = None, confirm: str = ""
) -> Reservation:
    """Settings that are left out stay. `seen_version` is the row's `resource_version`."""

    def patch(cluster: Cluster, live: Json) -> tuple[Json, Json]:
        wanted = live | {"spec": spec_with(settings, live.get("spec"))}
        Admission(cluster, None).review(RESERVATION, "UPDATE", wanted, live)
        old = Reservation.objects.filter(key=name).first()
        _evictions(_new(name, wanted["spec"]), old).require(confirm)
        merge = difference(live, wanted) | {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}}
        return live, cluster.patch(RESERVATION, "", name, merge)

    before, after = _if_unchanged(actor, name, seen_version, patch)
    _record(actor, "update", name, before, after)
    return _mirror(after)


def delete_reservation(*, actor: User, name: str, seen_version: str | None = None) -> None:
    """Its nodes are open to all at once."""

    def remove(cluster: Cluster, live: Json) -> Json:
        cluster.delete(RESERVATION, "", name, version=live["metadata"]["resourceVersion"])
        return live

    _record(actor, "delete", name, _if_unchanged(actor, name, seen_version, remove), None)
    tables.write(Reservation, [], gone=[name])


def try_reservation(*, actor: User, name: str, settings: ReservationSettings, edit: bool = False) -> Reservation:
    """A dry run of making one, or with `edit` of changing it, for an admin or a viewer. Also raises NoAnswer.

    The row is not stored. It has the nodes that it would get, and the jobs that would be in its way.
    """
    if not sees_all(actor):
        raise PermissionDenied("Only an admin or a viewer can try a reservation out.")
    old = get_reservation(actor=actor, name=name).spec if edit else None
    document = _new(name, spec_with(settings, old))
    if not edit and Reservation.objects.filter(key=name).exists():
        raise _name_taken(name)
    return rehearsed(document)


def rehearsed(document: Json) -> Reservation:
    report, _ = desk.ask(ReservationQuestion(document))
    if report.phase == "Refused":
        raise refusal_of(report.message)
    return Reservation(**reservation_row(_typed(document), report))


def store_new(actor: User, document: Json, confirm: str) -> Reservation:
    """It asks for no rights."""
    name = document["metadata"]["name"]
    with _writing() as cluster:
        if find_object(cluster, RESERVATION, name):
            raise _name_taken(name)
        Admission(cluster, None).review(RESERVATION, "CREATE", document, None)
        _evictions(document).require(confirm)
        try:
            created = cluster.create(RESERVATION, document)
        except Conflict:
            raise _name_taken(name) from None
        except NotFound:
            raise ValidationError(NO_CRD) from None
    _record(actor, "create", name, None, created)
    return _mirror(created)


def _evictions(document: Json, old: Reservation | None = None) -> Preview:
    """Of the jobs in its way, but for those that it was to evict as soon already."""
    if not document["spec"].get("evict"):
        return Preview(None)
    subject = msgspec.json.encode(document["spec"], order="deterministic").decode()
    try:
        row = rehearsed(document)
    except NoAnswer as error:
        return Preview(None, str(error), [UNKNOWN_HARM] * Job.objects.filter(state=JobState.RUNNING).exists(), subject)
    is_no_sooner = old and old.evict and old.start and row.start and row.start >= old.start
    doomed = {(each["namespace"], each["group"]) for each in old.jobs_in_the_way} if old and is_no_sooner else set()
    jobs = [_loss(each) for each in row.jobs_in_the_way if (each["namespace"], each["group"]) not in doomed]
    effects = WhatIf(
        starts=(), held_back=(), evicts=tuple(jobs), put_off=(), submitted=(), verified=True, snapshot_at=timezone.now()
    )
    harms = list(map(Harm.of_evicting, jobs))
    return Preview(effects, "", harms, subject)


def _loss(job: Json) -> JobRef:
    pods, thousandths = (job[each] + job.get(f"{each}_elsewhere", 0) for each in ("pods", "thousandths"))
    return JobRef(job["namespace"], job["name"], job["group"], job["queue"], pods, whole_gpus(thousandths))


def _new(name: str, spec: Json) -> Json:
    if not is_dns_subdomain(name):
        raise ValidationError({"name": NAME_RULE})
    return {"metadata": {"name": name}, "spec": spec}


def _name_taken(name: str) -> ValidationError:
    return ValidationError({"name": f"A reservation named {name} exists already."})


@contextmanager
def _writing() -> Iterator[Cluster]:
    with reaching_cluster() as cluster:
        try:
            yield cluster
        except Refused as error:
            raise refusal_of(str(error)) from None


def _if_unchanged(actor: User, name: str, seen_version: str | None, write: Callable[[Cluster, Json], T]) -> T:
    get_reservation(actor=actor, name=name)
    require_admin(actor, "change reservations")
    stale = StaleEdit(f"Reservation {name} has changed since you read it. Read it again, then repeat your change.")

    def attempt() -> T:
        live = cluster.get(RESERVATION, "", name)
        if seen_version not in (None, Reservation(**reservation_row(_typed(live))).resource_version):
            _mirror(live)
            raise stale
        return write(cluster, live)

    with _writing() as cluster:
        try:
            return despite_conflicts(attempt, stale)
        except NotFound:
            tables.write(Reservation, [], gone=[name])
            raise Reservation.DoesNotExist(f"Reservation {name} has been deleted.") from None


def _typed(document: Json) -> manifests.Reservation | Unreadable:
    return cast("manifests.Reservation | Unreadable", read(RESERVATION, document))


def _mirror(document: Json) -> Reservation:
    """Ahead of the watch."""
    row = reservation_row(_typed(document))
    tables.write(Reservation, [row], keep=["jobs_in_the_way"], only_newer=True)
    return Reservation.objects.filter(key=row["key"]).first() or Reservation(**row)


def _record(actor: User, action: str, name: str, before: Json | None, after: Json | None) -> None:
    """A tenant can read the entry if nothing but its own queues and plain node names are in it."""
    old, new = (each and each.get("spec", {}) for each in (before, after))
    specs = [each for each in (old, new) if each is not None]
    keys = {key for spec in specs for key in spec.get("queues") or [""]}
    owners = dict(Queue.objects.filter(key__in=keys).values_list("key", "tenant"))
    tenants = {owners.get(key, "") for key in keys}
    is_shared = len(tenants) == 1 and not any(spec.get("nodeSelector") for spec in specs)
    tenant = Tenant.objects.filter(name__in=tenants).first() if is_shared else None
    record_change(actor=actor, action=action, kind=RESERVATION.name, name=name, tenant=tenant, before=old, after=new)
