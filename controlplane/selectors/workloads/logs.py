"""What a job's pods have written. It is read from the cluster when asked for, and only by who may see the job."""

from dataclasses import dataclass, field, replace

from django.db.models import Case, When

from controlplane.cluster.connection import current_cluster
from controlplane.cluster.logs import read_log
from controlplane.cluster.port import ClusterError, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, Pod
from controlplane.selectors.workloads.jobs import job_pods
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import POD
from scheduler.manifests.kubernetes import pod as manifests
from scheduler.manifests.meta import ManifestError
from scheduler.state.tasks import LEADING_ROLES

DEFAULT_TAIL, MOST_TAIL = 1_000, 100_000
MOST_PODS_LISTED = 200
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


@dataclass(frozen=True, slots=True)
class JobLog:
    pod: str = ""
    container: str = ""
    pods: list[str] = field(default_factory=list)
    containers: list[str] = field(default_factory=list)
    text: str = ""
    #: Give it as `after` to get what has been written since.
    cursor: int = 0
    #: Whether more can be read at once.
    truncated: bool = False
    #: Whether nothing more will be written.
    ended: bool = False
    restarts: int = 0
    #: Why there is no text, or "".
    notice: str = ""


def job_log(
    *,
    actor: User,
    job: Job,
    pod: str = "",
    container: str = "",
    tail: int = DEFAULT_TAIL,
    after: int = 0,
    previous: bool = False,
) -> JobLog:
    """By default of a pod that failed, or else of the leader. Raises Pod.DoesNotExist for a pod or container."""
    pods = job_pods(actor=actor, job=job)
    telling = Case(When(phase="Failed", then=0), When(task__in=LEADING_ROLES, then=1), default=2)
    names = list(pods.order_by(telling, *pods.query.order_by).values_list("name", flat=True)[:MOST_PODS_LISTED])
    if pod and pod not in names and not pods.filter(name=pod).exists():
        raise Pod.DoesNotExist(f"Job {job.title} has no pod {pod[:80]!r}. Its pods: {_some(names)}.")
    log = JobLog(pod or next(iter(names), ""), container, names, cursor=after, ended=job.ended_at is not None)
    if not log.pod:
        return replace(log, notice="Its pods are gone, and their logs too." if log.ended else "It has no pods yet.")
    try:
        return _read(log, convert(current_cluster().get(POD, job.namespace, log.pod), manifests.Pod), tail, previous)
    except NotFound:
        return replace(log, notice=f"Pod {log.pod} is gone, and its log too.")
    except (ClusterError, ManifestError) as error:
        return replace(log, notice=f"The log cannot be read: {error}")


def _read(log: JobLog, pod: manifests.Pod, tail: int, previous: bool) -> JobLog:
    names = [each.name for each in (*pod.spec.containers, *pod.spec.init_containers)]
    if log.container and log.container not in names:
        raise Pod.DoesNotExist(f"Pod {log.pod} has no container {log.container[:80]!r}. It has: {_some(names)}.")
    statuses = {each.name: each for each in (*pod.status.init_container_statuses, *pod.status.container_statuses)}
    failed = (name for name, each in statuses.items() if each.state.terminated and each.state.terminated.exit_code)
    likely = (log.container, *failed, pod.metadata.annotations.get(_DEFAULT_CONTAINER), *names)
    container = next((each for each in likely if each and each in names), "")
    status = statuses.get(container, manifests.ContainerStatus())
    log = replace(
        log, container=container, containers=names, restarts=status.restart_count, ended=pod.ended or previous
    )
    if previous and not status.restart_count:
        return replace(log, notice=f"Container {container} has not been restarted.")
    if container not in statuses or (status.state.waiting and not status.restart_count):
        return replace(log, notice=_not_started(pod, status))
    meta = pod.metadata
    piece = read_log(
        current_cluster(), meta.namespace, meta.name, container, tail=tail, after=log.cursor, previous=previous
    )
    return replace(
        log, text=piece.text, cursor=piece.cursor, truncated=piece.is_cut, ended=log.ended and not piece.is_cut
    )


def _not_started(pod: manifests.Pod, status: manifests.ContainerStatus) -> str:
    if not pod.spec.node_name:
        return f"Pod {pod.metadata.name} waits for a node."
    why = status.state.waiting.reason if status.state.waiting else pod.status.reason
    return (
        f"Pod {pod.metadata.name} {'never started' if pod.ended else 'has not started yet'}{f' ({why})' * bool(why)}."
    )


def _some(names: list[str]) -> str:
    return (", ".join(names[:8]) or "none") + " and more" * (len(names) > 8)
