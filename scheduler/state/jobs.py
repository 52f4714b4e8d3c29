"""A job: a PodGroup and the pods that name it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scheduler.manifests.amounts import Amounts, excess, parse_amounts, total_of, without_quota_keys
from scheduler.manifests.kinds import BATCH_JOB
from scheduler.manifests.kubernetes.operators import AT_REST, WORKLOAD_STATE
from scheduler.manifests.names import JOB_HELD_REASONS, RUNTIME_IDLE, RUNTIME_REQUEUED, USER
from scheduler.manifests.time.attempts import moment_in
from scheduler.manifests.volcano import batch
from scheduler.manifests.volcano.scheduling import Phase, PodGroup
from scheduler.plan.growth import grown_from
from scheduler.plan.setbacks import NO_SETBACK, Setback
from scheduler.state.queues.tree import Usage
from scheduler.state.shapes import Shape
from scheduler.state.subgroups import Subgroups
from scheduler.state.tally import Tally
from scheduler.state.tasks import Status, Task, leaders_among, requests_of
from scheduler.workloads.ledger import NO_REJECTIONS, Rejections
from scheduler.workloads.pod_sets import is_for_queueing
from scheduler.workloads.pods import GROUP_PREFIX

# Looking a member up on its enum takes as long as the rest of most methods here.
_PENDING, _HELD, _PIPELINED, _BOUND = Status.PENDING, Status.HELD, Status.PIPELINED, Status.BOUND
_LEAVING, _SUCCEEDED, _FAILED = Status.LEAVING, Status.SUCCEEDED, Status.FAILED
_STATUSES = tuple(Status)
_READY = (_BOUND, _SUCCEEDED)
_PLACED = (_PIPELINED, *_READY)
#: Shared, since nothing is counted where there is no policy.
_NO_SUBGROUPS = Subgroups()


class Batch(NamedTuple):
    """Some pods of one role and shape, which may not exist yet."""

    role: str
    shape: Shape
    size: int


@dataclass(slots=True, eq=False)
class Job:
    namespace: str
    name: str
    key: str = field(init=False)
    #: None while it is missing or cannot be read.
    group: PodGroup | None = None
    #: The Volcano Job that makes its pods, and what those will be.
    owner: batch.Job | None = None
    templates: tuple[Batch, ...] = ()
    #: Whether it is a job of job queueing, which is resumed when it is admitted. Its group has its templates.
    is_queued: bool = False
    #: Whether another scheduler will place that job's pods, and if so, the GPUs that they ask for by model.
    runs_elsewhere: bool = False
    models_asked: Amounts = field(default_factory=dict)
    #: How many of its pods are Pumice's to place.
    own_pods: int = 0
    #: What other schedulers' pods hold that have joined it beside Pumice's. They are charged to it, and are no members.
    beside: Amounts = field(default_factory=dict)
    pods_beside: dict[str, Task] = field(default_factory=dict)
    #: `takes_guests` and `pays_for_guests`, as of when the pods that have joined it were last read.
    seating: tuple[bool, bool] = (False, False)

    #: The key of its queue. The state sets it, since tenants give `default` other meanings.
    queue: str = ""
    #: Who submitted it, or "" for the one user that all unstamped work shares.
    user: str = ""
    min_member: int = 0
    min_roles: dict[str, int] = field(default_factory=dict)
    subgroups: Subgroups = _NO_SUBGROUPS
    min_resources: Amounts = field(default_factory=dict)
    #: The phase last decided, which the stored PodGroup may not show yet.
    phase: Phase = "Pending"
    #: Whether it can never start as things are, however long it waits. Such a job holds no quota.
    hopeless: bool = False

    tasks: list[dict[str, Task]] = field(default_factory=lambda: [{} for _ in _STATUSES])
    #: By role: bound, succeeded and pipelined pods.
    placed_roles: dict[str, int] = field(default_factory=dict)
    running: int = 0
    #: Bound pods that the kubelet cannot run.
    troubled: int = 0
    #: Whether it has a pod on a node that is not ready.
    stranded: bool = False
    #: The nodes from which its pods were deleted while at work, since it was last whole.
    vacated: frozenset[str] = frozenset()
    #: When a session found it below its minimum after it had run, or 0.
    broken_at: float = 0.0
    #: The minimum with which it ran until that was raised, while it has not yet run with the new one. Otherwise 0.
    grown_from: int = 0
    setback: Setback = NO_SETBACK
    #: When its time limit last sent it to the back of the line, or 0.
    requeued_at: int = 0
    #: Whether it has been told that its GPUs are idle. That outlasts its eviction for a while.
    told_idle: bool = False
    #: The nodes on which pods of its Volcano Job's earlier attempts failed.
    failed_on: tuple[str, ...] = ()
    rejections: Rejections = NO_REJECTIONS
    #: Pods that Pumice has bound, which the watch does not show as bound yet.
    unconfirmed: int = 0
    #: What it is charged for device claims and whole cards, beside its pods' requests.
    claimed: Amounts = field(default_factory=dict)
    _allocated: Tally = field(default_factory=Tally)
    _unbound: Tally = field(default_factory=Tally)
    # With the version for which they were worked out.
    _leaders: tuple[int, frozenset[Task]] = (-1, frozenset())
    _started: tuple[int, float, float] = (-1, 0.0, 0.0)
    #: Rises with each event that concerns it. A session's trials do not count.
    version: int = 0
    #: Rises whenever pods of it come, go or move, on trial too.
    recounts: int = 0
    #: The key of its equivalence class as last worked out, and as of what.
    equivalence: tuple[Any, ...] = ()
    #: Its pending pods as placing has last arranged them, and as counted by role and shape. Each with as of what.
    lineup: tuple[Any, ...] = ()
    batches: tuple[int, Sequence[Batch]] = (-1, ())
    #: Which queue has been charged what for it, and for which user.
    charged: tuple[str, Usage, str] = ("", Usage(), "")

    def __post_init__(self) -> None:
        self.key = f"{self.namespace}/{self.name}"

    @property
    def allocated(self) -> Amounts:
        """Of bound and pipelined pods, with their GPUs by model and in parts."""
        return total_of((self._allocated.amounts(), self.claimed)) if self.claimed else self._allocated.amounts()

    @property
    def held(self) -> Amounts:
        """All that its queue and its user are charged for."""
        return total_of((self.allocated, self.beside)) if self.beside else self.allocated

    @property
    def unbound(self) -> Amounts:
        """What its unbound pods ask for."""
        return self._unbound.amounts()

    @property
    def title(self) -> str:
        """`namespace/name` as its user knows it: that of the job or the pod for which its group was made."""
        if self.owner or not (self.group and self.name.startswith(GROUP_PREFIX)):
            return self.owner.key if self.owner else self.key
        if not (maker := self.group.metadata.controller):
            return self.key
        # That of a LeaderWorkerSet's replica goes on with its number.
        own = GROUP_PREFIX + maker.uid
        replica = self.name.removeprefix(own) if maker.uid and self.name.startswith(f"{own}-") else ""
        return f"{self.namespace}/{maker.name[:253]}{replica}"

    @property
    def known_as(self) -> str:
        """Its title without the namespace."""
        return self.title.partition("/")[2]

    @property
    def created(self) -> float:
        """When it got in line. A Volcano Job may outlive its group."""
        if self.requeued_at or not self.group:
            return self.requeued_at
        created = self.group.metadata.created
        return min(created, self.owner.metadata.created or created) if self.owner else created

    @property
    def admitted(self) -> bool:
        return self.phase != "Pending"

    @property
    def ready(self) -> int:
        return len(self.tasks[_BOUND]) + len(self.tasks[_SUCCEEDED])

    @property
    def has_minimum(self) -> bool:
        """Whether enough pods have a place, pipelined ones included."""
        tasks = self.tasks
        if len(tasks[_BOUND]) + len(tasks[_SUCCEEDED]) + len(tasks[_PIPELINED]) < self.min_member:
            return False
        return not ((self.min_roles and self.missing_roles()) or (self.subgroups.policies and self.subgroups.missing()))

    @property
    def awaits_release(self) -> bool:
        """Whether job queueing holds it. Pods that succeeded before it was suspended do not make it one that runs."""
        return self.is_queued and not self.admitted and not any(self.tasks[:_LEAVING])

    @property
    def has_its_pods(self) -> bool:
        """Whether there are pods enough for its minimum, placed or free to be placed."""
        return self.ready + self.count(_PENDING, _PIPELINED) >= max(1, self.min_member) and not self.awaits_release

    @property
    def awaits_pods(self) -> bool:
        """Whether it is admitted, and the pods of its minimum can be expected."""
        if self.phase != "Inqueue" or self.hopeless or self.has_its_pods or self.count(_HELD, Status.FAILED):
            return False
        return not (self.owner and self.owner.status.state.reason in JOB_HELD_REASONS)

    @property
    def waits(self) -> bool:
        """Whether a session has anything to decide or explain."""
        tasks = self.tasks
        if self.troubled or self.stranded or tasks[_PENDING] or tasks[_HELD] or tasks[_PIPELINED]:
            return True
        return self.group is not None and (self.phase not in ("Running", "Completed") or self.phase != self.due_phase())

    @property
    def is_broken(self) -> bool:
        """Whether it has run and is now below its minimum. A failed pod counts as lost once it has a successor."""
        if 0 < self.grown_from <= self.ready:
            return False
        is_replacing = self.phase == "Running" and self.tasks[Status.FAILED] and self.running and self.tasks[_PENDING]
        return bool(self.phase == "Unknown" or is_replacing) and not self.has_minimum

    @property
    def is_coming_up(self) -> bool:
        """Whether its minimum has nodes, and some of those pods have yet to run."""
        return self.running < len(self.tasks[_BOUND]) and (
            self.running + len(self.tasks[_SUCCEEDED]) < max(1, self.min_member) <= self.ready
        )

    @property
    def pays_for_guests(self) -> bool:
        return self.group is not None and not self.owner and is_for_queueing(self.group)

    @property
    def takes_guests(self) -> bool:
        """Whether other schedulers' pods may be its own. They would shield Pumice's, and count toward their minimum."""
        return not self.own_pods and self.pays_for_guests and (self.runs_elsewhere or not self.is_queued)

    @property
    def is_empty(self) -> bool:
        return not (self.group or self.owner or self.beside or any(self.tasks))

    @property
    def leaders(self) -> frozenset[Task]:
        """The pods that its others depend on."""
        if self._leaders[0] != self.version:
            self._leaders = (
                self.version,
                leaders_among([task for tasks in self.tasks[:_SUCCEEDED] for task in tasks.values()]),
            )
        return self._leaders[1]

    def started(self, now: float) -> tuple[float, float]:
        """When the first and the last of its pods were placed."""
        if self._started[0] != self.version:
            placed = (*self.tasks[_BOUND].values(), *self.tasks[_LEAVING].values())
            if not (
                times := [task.bound_at for task in placed if task.pod.spec.node_name or task.assumed_at is not None]
            ):
                return now, now
            self._started = self.version, min(times), max(times)
        return self._started[1:]

    def count(self, *statuses: Status) -> int:
        total = 0
        for status in statuses:
            total += len(self.tasks[status])
        return total

    def placed_tasks(self) -> list[Task]:
        """Those that hold room on a node, and are to stay."""
        return [*self.tasks[_BOUND].values(), *self.tasks[_PIPELINED].values()]

    def missing_pods(self) -> int:
        tasks = self.tasks
        missing = self.min_member - len(tasks[_BOUND]) - len(tasks[_SUCCEEDED]) - len(tasks[_PIPELINED])
        return missing if missing > 0 else 0

    def missing_roles(self) -> dict[str, int]:
        return excess(self.min_roles, self.placed_roles) if self.min_roles else {}

    def can_spare(self, tasks: Sequence[Task]) -> bool:
        """Whether it keeps its minimum, and no part of a subgroup, without those of the tasks that are its own."""
        key, spare = self.key, len(self.tasks[_BOUND]) + len(self.tasks[_SUCCEEDED]) - self.min_member
        if spare <= 0 and tasks and tasks[0].job == key:
            return False
        going = [task for task in tasks if task.job == key]
        if len(going) > spare:
            return False
        if not self.leaders.isdisjoint(going):
            return False
        if self.min_roles:
            roles = Counter(task.role for task in going)
            if any(self.placed_roles[role] - count < self.min_roles.get(role, 0) for role, count in roles.items()):
                return False
        return not self.subgroups.policies or self.subgroups.can_spare(going)

    def due_phase(self) -> Phase:
        """The phase that its pods call for. Only admission leads from Pending to Inqueue."""
        tasks = self.tasks
        placed = len(tasks[_BOUND]) + len(tasks[_SUCCEEDED]) + len(tasks[_FAILED])
        unbound = tasks[_PENDING] or tasks[_PIPELINED] or tasks[_HELD]
        if not (unbound or tasks[_BOUND]) and self.is_at_rest:
            return "Completed"
        if self.is_queued and not (unbound or tasks[_BOUND]):
            # It keeps its quota between one pod and the next.
            return "Pending" if self.phase in ("Pending", "Completed") else "Inqueue"
        if placed and placed >= self.min_member:
            return "Running" if self.tasks[_BOUND] or unbound else "Completed"
        if self.tasks[_SUCCEEDED] and not (unbound or self.tasks[_BOUND] or self.owner):
            return "Completed"
        if self.phase == "Running" and not self._stored_as_started:
            return "Inqueue"
        if self.phase == "Inqueue" or (self.phase == "Completed" and not unbound and not self.tasks[_BOUND]):
            return self.phase
        if self.phase not in ("Running", "Unknown"):
            return "Pending"
        # A Volcano Job that had to be admitted again would have no pods when room comes free, and lose its place.
        return "Unknown" if self.running else "Inqueue" if self.owner or self.is_queued else "Pending"

    def confirmed_phase(self) -> Phase:
        """Running is stored only once the minimum's binds have landed, so a crash cannot hide a partial gang."""
        if self.phase != "Running" or self._stored_as_started:
            return self.phase
        return "Running" if self.count(*_READY, _FAILED) - self.unconfirmed >= max(1, self.min_member) else "Inqueue"

    @property
    def may_start_in_steps(self) -> bool:
        """Whether it is the gang of a JobSet, a TrainJob or a LeaderWorkerSet."""
        return self.group is not None and WORKLOAD_STATE in self.group.metadata.annotations

    @property
    def is_at_rest(self) -> bool:
        """Whether its operator's object is suspended or has ended, so that it needs no quota."""
        return self.group is not None and self.group.metadata.annotations.get(WORKLOAD_STATE) in AT_REST

    @property
    def _stored_as_started(self) -> bool:
        return self.group is not None and self.group.status.phase in ("Running", "Unknown", "Completed")

    def set_group(self, group: PodGroup | None) -> None:
        """Raises ManifestError, and is then unchanged."""
        spec = (group or PodGroup()).spec
        self.min_resources = without_quota_keys(parse_amounts(spec.min_resources, "spec.minResources"))
        if not (group and self.group):
            self.grown_from = grown_from(group) if group else 0
        elif WORKLOAD_STATE in group.metadata.annotations:
            # It starts in steps. Two such gangs that each kept their first pods could wait for each other for ever.
            self.grown_from = 0
        elif spec.min_member > self.min_member and self.running and self.has_minimum:
            self.grown_from = self.grown_from or max(1, self.min_member)
        self.group, self.min_member = group, spec.min_member
        self.user = group.metadata.annotations.get(USER, "") if group else ""
        self.requeued_at = moment_in(group.metadata, RUNTIME_REQUEUED) if group else 0
        self.told_idle = group is not None and RUNTIME_IDLE in group.metadata.annotations
        if group is None:
            self.setback, self.broken_at, self.vacated = NO_SETBACK, 0.0, frozenset()
        elif group.status.conditions:
            self.setback = max(self.setback, Setback.of(group))
        roles = {role: least for role, least in sorted(spec.min_task_member.items()) if least > 0}
        self.min_roles = roles if sum(roles.values()) <= spec.min_member else {}
        if spec.sub_group_policy != self.subgroups.policies:
            self.subgroups = Subgroups(spec.sub_group_policy)
            for tasks in self.tasks:
                for task in tasks.values():
                    self.subgroups.count_task(task, 1)

    def count_tasks(self, tasks: Sequence[Task], sign: int) -> None:
        """Adds tasks of one shape and status (1), or takes them away (-1)."""
        status, shape = tasks[0].status, tasks[0].shape
        own = self.tasks[status]
        self.recounts += 1
        for task in tasks:
            if sign > 0:
                own[task.key] = task
            else:
                del own[task.key]
        for task in tasks if self.subgroups.policies else ():
            self.subgroups.count_task(task, sign)
        if status <= _BOUND:
            (self._unbound if status <= _HELD else self._allocated).add(shape, sign * len(tasks))
        if status not in _PLACED:
            return
        roles = self.placed_roles
        for task in tasks:
            roles[task.role] = roles.get(task.role, 0) + sign
            if task.holding.request and status is not _SUCCEEDED:
                self._allocated.add(task.holding, sign)
            if status is _BOUND:
                pod = task.pod
                if pod.status.phase == "Running":
                    self.running += sign
                if pod.spec.node_name and task.trouble:
                    self.troubled += sign
                if task.assumed_at is not None:
                    self.unconfirmed += sign

    def still_needs(self) -> Amounts:
        """The part of `minResources` that it does not hold, without the pods behind others' scheduling gates."""
        needs, gated = excess(self.min_resources, self.held), self.tasks[_HELD].values()
        if not gated:
            return needs
        return excess(needs, requests_of(t for t in gated if t.pod.spec.scheduling_gates and not t.awaits_quota))

    def usage(self) -> Usage:
        starting = self.phase in ("Pending", "Inqueue")
        allocated, unbound, keeps = self.held, self.unbound, self._keeps_admission()
        needs = self.still_needs() if keeps or (starting and not unbound) else {}
        inqueue = needs if keeps else {}
        granted = inqueue | excess(self.models_asked, allocated) if keeps and self.runs_elsewhere else {}
        # A queued job that runs in waves lends nobody the quota of the next.
        lends = inqueue and unbound and self.has_its_pods and not (self.is_queued and self.tasks[_SUCCEEDED])
        waiting = excess(inqueue, excess(inqueue, unbound)) if lends else {}
        elastic = excess(allocated, self.min_resources) if allocated else {}
        return Usage(
            allocated.copy(), inqueue, waiting, elastic, unbound.copy() or (needs if starting else {}), granted
        )

    @property
    def _has_more_to_run(self) -> bool:
        """For a queued job. A batch Job's request shrinks to what it has left, so all of that is kept."""
        if self.tasks[_LEAVING]:
            return False  # A victim gives its quota up.
        maker = self.group and self.group.metadata.controller
        return bool(self.unbound or (maker and maker.api_version == BATCH_JOB.api_version))

    def _keeps_admission(self) -> bool:
        """A running job keeps what it has yet to use, as a Spark driver does for its executors, until it winds down."""
        if self.hopeless:
            return False
        if self.phase == "Running":
            return len(self.tasks[_BOUND]) >= self.min_member or (self.is_queued and self._has_more_to_run)
        return self.phase == "Inqueue" or (self.phase == "Unknown" and bool(self.unbound or self.may_start_in_steps))
