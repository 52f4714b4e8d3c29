"""Cancels jobs, many at a time. A Volcano Job is terminated and stays in the cluster; an operator's job is deleted."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job
from controlplane.selectors.workloads.jobs import get_job, list_jobs, rows_of_workload
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState
from controlplane.services.workloads.jobs import cancel_job, may_submit, require_cancellable

MOST_CANCELLED = 500


@dataclass(frozen=True, slots=True)
class Cancellation:
    cancelled: list[Job] = field(default_factory=list)
    #: Why not, by `namespace/name`.
    refused: dict[str, str] = field(default_factory=dict)


def unfinished_among(*, actor: User, jobs: QuerySet[Job], mine: bool = True) -> dict[str, str]:
    """For `cancel_jobs`, of a selection such as a label makes. It stops at one more than can be cancelled."""
    jobs = jobs.filter(ended_at=None, user=actor.workload_name) if mine else jobs.filter(ended_at=None)
    found = jobs.values_list("namespace", "name", "uid")[: MOST_CANCELLED + 1]
    return {f"{namespace}/{name}": uid for namespace, name, uid in found}


def cancel_jobs(*, actor: User, jobs: Mapping[str, str], dry_run: bool = False) -> Cancellation:
    """`jobs` has the uid that was seen, or "", by `namespace/name`. Raises PermissionDenied or ValidationError."""
    if not may_submit(actor):
        raise PermissionDenied("Only an admin or a member of the job's tenant can cancel jobs.")
    if len(jobs) > MOST_CANCELLED:
        raise ValidationError(f"That is more than {MOST_CANCELLED} jobs, the most to cancel at once. Choose fewer.")
    named = list_jobs(actor=actor).filter(name__in=[key.partition("/")[2] for key in jobs])
    # A Volcano Job wins over a PodGroup of the same name.
    rows, done, outage = {str(row): row for row in named.order_by("-kind")}, Cancellation(), ""
    taken: set[str] = set()
    for place, (key, uid) in enumerate(jobs.items(), 1):
        try:
            if (row := rows.get(key) or _by_its_own_name(actor, key)).key in taken:
                continue
            require_cancellable(actor, row, uid)
            beside = _other_replicas(actor, row, jobs)
            if outage:
                raise ClusterDown(outage)
            done.cancelled.append(row if dry_run else cancel_job(actor, row, uid, wait=place == len(jobs)))
            done.cancelled.extend(beside)
            taken.update(each.key for each in (row, *beside))
        except ValidationError as error:
            done.refused[key] = " ".join(error.messages)
        except ClusterDown as error:
            done.refused[key], outage = str(error), "It was not tried, since the cluster does not answer."
        except (Job.DoesNotExist, PermissionDenied, StaleEdit, WrongState) as error:
            done.refused[key] = str(error)
    return done


def _by_its_own_name(actor: User, key: str) -> Job:
    namespace, _, name = key.partition("/")
    try:
        return get_job(actor=actor, namespace=namespace, name=name)
    except Job.DoesNotExist:
        raise Job.DoesNotExist(f"There is no job {key}.") from None


def _other_replicas(actor: User, row: Job, chosen: Mapping[str, str]) -> list[Job]:
    """They go with it. To choose the waiting jobs, say, must not end a service whose other replicas run."""
    if not row.is_replica:
        return []
    others = list(rows_of_workload(actor=actor, namespace=row.namespace, owner=row.owner).exclude(key=row.key))
    is_whole = f"{row.namespace}/{row.owner_name}" in chosen
    if not (is_whole or all(str(each) in chosen or f"{each.namespace}/{each.title}" in chosen for each in others)):
        raise WrongState(
            f"{row.title} is one replica of {row.label}, which would make it again. "
            f"Cancel {row.owner_name} to end all its replicas, or scale it with kubectl."
        )
    return others
