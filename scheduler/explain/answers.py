"""What the engine answers. Times are in Unix seconds."""

from enum import StrEnum
from typing import Literal

import msgspec

from scheduler.manifests.meta import Json
from scheduler.reasons import Reason

#: Who can bring a remedy about: whoever may change the job, an owner of its tenant, an admin, or nobody but time.
Actor = Literal["job-owner", "tenant-owner", "admin", "time"]
#: "placed": rerun with the change, the engine placed the job. "admitted": it has no pods or templates, so only its
#: admission was tried. "unverified": it was placed without the extender, which was not asked.
Proof = Literal["placed", "admitted", "unverified"]


class Patch(msgspec.Struct, frozen=True, omit_defaults=True):
    """It has one of `merge` (a JSON merge patch), `create` (a whole manifest) and `delete`."""

    kind: str
    namespace: str
    name: str
    merge: Json | None = None
    create: Json | None = None
    delete: bool = False


class JobRef(msgspec.Struct, frozen=True):
    """Some pods of a job. For a job that the asker may not see, the four names are ""."""

    namespace: str
    #: The name that its user knows, and its PodGroup's.
    name: str
    group: str
    queue: str
    pods: int
    gpus: int


class StepCode(StrEnum):
    RAISE_LIMIT = "RaiseLimit"
    RAISE_DESERVED = "RaiseDeserved"
    LOWER_GUARANTEE = "LowerGuarantee"
    RAISE_RESOURCE_QUOTA = "RaiseResourceQuota"
    USE_QUEUE = "UseQueue"
    OPEN_QUEUE = "OpenQueue"
    CREATE_QUEUE = "CreateQueue"
    RAISE_GROUP_LIMIT = "RaiseGroupLimit"
    RAISE_USER_LIMIT = "RaiseUserLimit"
    DROP_PRIORITY_CLASS = "DropPriorityClass"
    ALLOW_TIER = "AllowTier"
    LOWER_MINIMUM = "LowerMinimum"
    TOLERATE = "Tolerate"
    FIX_SELECTOR = "FixSelector"
    USE_MODEL = "UseModel"
    UNCORDON = "Uncordon"
    REMOVE_GATES = "RemoveGates"
    MAKE_PODS = "MakePods"
    RESUME = "Resume"
    LIMIT_RUNTIME = "LimitRuntime"
    WAIT_FOR_JOBS = "WaitForJobs"
    WAIT_FOR_RESERVATION = "WaitForReservation"
    WAIT_FOR_MIN_RUNTIME = "WaitForMinRuntime"
    ADD_NODES = "AddNodes"
    # Those of job queueing.
    RAISE_PRIORITY = "RaisePriority"
    RAISE_QUOTA = "RaiseQuota"


class Step(msgspec.Struct, frozen=True):
    code: StepCode
    #: One sentence, in the imperative, worded for whoever asked.
    message: str
    actor: Actor
    #: In the order in which to apply them. Those of WaitForJobs and AddNodes only say what was tried.
    patches: tuple[Patch, ...]
    #: Whether it changes what a cluster keeps fixed, so that the job has to be submitted again with the change.
    resubmits: bool = False
    #: For RaiseLimit and RaiseDeserved: the queue's key, and the new totals as quantities.
    queue: str = ""
    amounts: dict[str, str] = {}
    #: For WaitForJobs.
    jobs: tuple[JobRef, ...] = ()
    #: For WaitForJobs on a long line: the waiting jobs that must have left it, by starting here or elsewhere.
    ahead: tuple[JobRef, ...] = ()
    #: For a step that is to wait: until when, if that is known. For WaitForJobs it is an estimate.
    until: int | None = None


class Remedy(msgspec.Struct, frozen=True):
    """All its steps together start the job, and none of them can be left out."""

    steps: tuple[Step, ...]
    proof: Proof
    #: Beyond those that would be evicted anyway.
    evicts: tuple[JobRef, ...] = ()

    @property
    def message(self) -> str:
        return " ".join(step.message for step in self.steps)

    @property
    def patches(self) -> list[Patch]:
        return [patch for step in self.steps for patch in step.patches]


class Place(msgspec.Struct, frozen=True):
    """Where a job stands among those that wait for the same kinds of resource. 1 is first."""

    position: int
    of: int
    #: The job just before it, and by what rule that goes first.
    behind: JobRef | None
    rule: str
    message: str


class Explanation(msgspec.Struct, frozen=True):
    namespace: str
    name: str
    queue: str
    #: Whether it has its minimum, or will in the next few sessions with no change at all.
    starts: bool
    reasons: tuple[Reason, ...]
    place: Place | None
    #: The least disruptive first. Empty if it starts, or none was found.
    remedies: tuple[Remedy, ...]
    #: False while more may yet be found.
    complete: bool = True

    @property
    def never(self) -> bool:
        """Whether it can never run here as written, as opposed to waiting for room."""
        return not self.starts and any(each.permanent and each.stage != "suspended" for each in self.reasons)


class ExpectedStart(msgspec.Struct, frozen=True):
    """All None if it is unknown. `latest` alone is None if, at worst, it waits for a job whose run time is unknown."""

    earliest: float | None
    likely: float | None
    latest: float | None
    #: A sentence: what the range rests on, or why there is none.
    basis: str


class Stranded(msgspec.Struct, frozen=True):
    """A waiting job that could never run as written, and why."""

    job: JobRef
    code: str
    message: str


class QueueEffect(msgspec.Struct, frozen=True):
    """A queue would stop starting work, become a parent, or pass to another tenant."""

    queue: str
    code: Literal["stops", "parent", "tenant"]
    message: str
    #: False where it is the very point of the change, or touches no work.
    harmful: bool


class LimitChange(msgspec.Struct, frozen=True):
    """The most that a queue can really have of a resource. Amounts are in the scheduler's units."""

    queue: str
    tenant: str
    resource: str
    before: int
    after: int
    #: What the queue holds now, and what it is guaranteed.
    allocated: int
    guarantee: int
    #: Whether a change to a queue that is not above it leaves it less than it deserves.
    harmful: bool

    @property
    def over_limit(self) -> bool:
        """It holds more than it then may."""
        return self.allocated > self.after


class Promises(msgspec.Struct, frozen=True):
    """What the top-level queues are promised of a resource, beside what the cluster has."""

    resource: str
    total: int
    deserved_before: int
    deserved_after: int
    guaranteed_before: int
    guaranteed_after: int

    @property
    def covered(self) -> bool:
        return self.deserved_after <= self.total

    @property
    def guarantees_covered(self) -> bool:
        return self.guaranteed_after <= self.total

    @property
    def harmful(self) -> bool:
        """Nodes that have yet to join may be promised, since that takes nothing from anybody."""
        return self.total > 0 and self.guaranteed_after > max(self.total, self.guaranteed_before)


class Harm(msgspec.Struct, frozen=True):
    """One thing that whoever makes a change must agree to. It names everybody, so it is not for showing."""

    exactly: str
    #: What it shares with others like it, such as their queue.
    broadly: str

    @classmethod
    def of_evicting(cls, job: JobRef) -> "Harm":
        return cls(f"evicts {job.namespace}/{job.group} {job.pods}", f"evicts {job.queue}")


class Effects(msgspec.Struct, frozen=True):
    """What a change would do, against what happens without it."""

    starts: tuple[JobRef, ...]
    #: Those that would start without the change, and do not with it.
    held_back: tuple[JobRef, ...]
    evicts: tuple[JobRef, ...]
    #: The jobs that the change itself submits, without remedies.
    submitted: tuple[Explanation, ...]
    #: False if the config has an extender, which was not asked.
    verified: bool
    #: For a Reservation: the other waiting jobs whose expected start it puts off.
    put_off: tuple[JobRef, ...] = ()
    stranded: tuple[Stranded, ...] = ()
    queues: tuple[QueueEffect, ...] = ()
    limits: tuple[LimitChange, ...] = ()
    #: For each resource of which a changed queue's amounts differ.
    coverage: tuple[Promises, ...] = ()
    harms: tuple[Harm, ...] = ()
    #: False on a long line, where only the jobs nearest its front were tried for what they would evict.
    complete: bool = True
