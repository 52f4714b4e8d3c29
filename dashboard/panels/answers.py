"""Lays out what the engine answers about a job: the verdict, the expected start and the remedies."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobState
from controlplane.db.tenants.models import QuotaRequest, RequestState
from controlplane.offline.answer import Offer, Why, moment
from controlplane.selectors.tenants import list_quota_requests
from controlplane.selectors.workloads.remedy_rights import REQUESTED
from scheduler.explain.answers import ExpectedStart, Step, StepCode
from scheduler.manifests.meta import Json
from scheduler.reasons.base import counted, listed
from scheduler.reasons.health import BackingOff, GangBroken, NodeNotReady

#: Reasons that are no shortage of room.
_NOT_ROOM = ("ClaimNotReady", "DeviceClaimNotReady")
_ACTORS = {"job-owner": "the job's team", "tenant-owner": "an owner of its team", "admin": "an admin"}
#: The steps that do something other than edit the job.
_DEEDS = {
    StepCode.RAISE_LIMIT: "raise the quota",
    StepCode.RAISE_DESERVED: "raise the quota",
    StepCode.RAISE_QUOTA: "raise the quota",
    StepCode.RAISE_RESOURCE_QUOTA: "raise the namespace's ResourceQuota",
    StepCode.RAISE_GROUP_LIMIT: "raise the node group's limit",
    StepCode.RAISE_USER_LIMIT: "raise each user's limit",
    StepCode.LOWER_GUARANTEE: "lower another queue's guarantee",
    StepCode.OPEN_QUEUE: "open the queue",
    StepCode.CREATE_QUEUE: "create the queue",
    StepCode.UNCORDON: "uncordon the nodes",
    StepCode.ADD_NODES: "add nodes",
    StepCode.MAKE_PODS: "make the missing pods",
    StepCode.RESUME: "resume the job",
}
_PROOFS = {
    "placed": ("Verified", "good", "circle-check", ""),
    "admitted": (
        "Admission verified",
        "wait",
        "info",
        "Its queue would admit it. Its pods are not there yet to try on nodes.",
    ),
    "unverified": ("Not verified", "wait", "triangle-alert", "It starts if the extender, which was not asked, agrees."),
}


@dataclass(frozen=True, slots=True)
class Banner:
    title: str
    tone: str
    icon: str
    advice: str


@dataclass(frozen=True, slots=True)
class RemedyCard:
    """A remedy as a card."""

    offer: Offer
    proof: Banner
    #: The button's label, or "" if there is none.
    verb: str
    #: The request that keeps another from being sent.
    pending: QuotaRequest | None
    #: Whether it is the least disruptive of those with a button.
    leads: bool

    @property
    def who(self) -> str:
        """Empty if it takes only time."""
        actors = [words for actor, words in _ACTORS.items() if any(step.actor == actor for step in self.offer.steps)]
        return f"For {listed(actors)} to apply." if actors else ""


@dataclass(frozen=True, slots=True)
class Forecast:
    headline: str
    range: str
    basis: str


def verdict_on(job: Job, reasons: Sequence[Json], *, starts: bool = False) -> Banner:
    never = any(each["permanent"] for each in reasons)
    codes = {each["code"] for each in reasons}
    if GangBroken.__name__ in codes:
        advice = "It is below its minimum, and its other pods hold their room meanwhile."
        return Banner("Has lost pods", "bad", "circle-alert", advice)
    if NodeNotReady.__name__ in codes:
        advice = "Its pods there may have stopped, whatever their phase says. The fault is not the job's."
        return Banner("One of its nodes is down", "bad", "circle-alert", advice)
    if BackingOff.__name__ in codes and not never:
        return Banner("Pauses before it tries again", "wait", "clock", "Its pods did not come up the last time.")
    if any(each["stage"] == "pods" for each in reasons):
        advice = "It has its nodes, and holds them meanwhile. The fault is in its pods, so more room will not help."
        return Banner("Placed, but not running", "bad", "circle-alert", advice)
    if job.state == JobState.RUNNING and reasons:
        if never:
            return Banner("Cannot grow as written", "wait", "ban", "It runs, and its other pods will never start.")
        return Banner("Runs, and waits to grow", "good", "circle-play", "It has its minimum. Its other pods wait.")
    if starts:
        return Banner("About to start", "good", "circle-play", "Nothing has to change. It gets its room shortly.")
    if never:
        advice = "Waiting will not help: the job, its queue or the cluster has to change."
        return Banner("Can never run as written", "bad", "circle-x", advice)
    if not reasons:
        return Banner("No reason yet", "muted", "circle-dashed", "The job is new, or its pods are starting.")
    if all(each["stage"] in ("queue", "nodes", "topology") and each["code"] not in _NOT_ROOM for each in reasons):
        return Banner("Waits for room", "wait", "clock", "It can run as written, once there is room.")
    return Banner("Waits for something it needs", "wait", "clock", "Room alone will not start it.")


def choices(actor: User, why: Why) -> list[RemedyCard]:
    found: list[RemedyCard] = []
    for offer in why.remedies:
        pending = _pending(actor, offer)
        verb = "" if pending and offer.action == "request" else _verb(offer)
        leads = bool(verb) and not any(each.leads for each in found)
        found.append(RemedyCard(offer, Banner(*_PROOFS[offer.proof]), verb, pending, leads))
    return found


def forecast(start: ExpectedStart, now: datetime | None = None) -> Forecast:
    now = now or timezone.now()
    if start.likely is None:
        return Forecast("Unknown", "", start.basis)
    likely, earliest = moment(start.likely), moment(start.earliest or start.likely)
    first = clock_time(earliest, now)
    if start.latest is None:
        between = f"{first} UTC at the earliest; no latest is known"
    elif (last := clock_time(moment(start.latest), now)) == first:
        between = f"At {first} UTC"
    else:
        between = f"Between {first} and {last} UTC"
    return Forecast(roughly(likely - now), between, start.basis)


def _verb(offer: Offer) -> str:
    """It names all that the click does."""
    if offer.action == "none":
        return ""
    asks, steps = offer.action == "request", [step for step in offer.steps if step.actor != "time"]
    deeds = ["request the quota" if asks and step.code in REQUESTED else _deed(step) for step in steps]
    if offer.resubmits:
        deeds.append("resubmit the changed job")
    if offer.evicts:
        pods = counted(sum(each.pods for each in offer.evicts), "pod")
        deeds.append(f"evict {pods}" + " once it is granted" * asks)
    *first, last = dict.fromkeys(filter(None, deeds))
    label = f"{', '.join(first)} and {last}" if first else last
    return label[0].upper() + label[1:]


def _deed(step: Step) -> str:
    """A change that takes a new Job is named by the resubmission."""
    return _DEEDS.get(step.code) or ("" if step.resubmits else "change the job")


def _pending(actor: User, offer: Offer) -> QuotaRequest | None:
    quotas = [patch.name for step in offer.steps if step.code in REQUESTED for patch in step.patches]
    undecided = list_quota_requests(actor=actor, state=RequestState.PENDING)
    return undecided.filter(quota__name__in=quotas).first() if quotas else None


def roughly(wait: timedelta) -> str:
    """A forecast is not good to the second, and should not look it."""
    minutes = round(wait.total_seconds() / 60)
    if minutes < 1:
        return "Any moment"
    if minutes < 90:
        return f"In about {minutes if minutes < 15 else round(minutes / 5) * 5} min"
    return f"In about {round(minutes / 60)} hours" if minutes < 48 * 60 else f"In about {round(minutes / 1440)} days"


def clock_time(at: datetime, now: datetime) -> str:
    return f"{at:%H:%M}" if at.date() == now.date() else f"{at:%b} {at.day}, {at:%H:%M}"
