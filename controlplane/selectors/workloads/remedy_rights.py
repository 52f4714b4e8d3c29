"""What one user may be shown of a remedy, and may do about it. The services check again."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind, Queue
from controlplane.db.tenants.models import MemberRole, Quota
from controlplane.offline.answer import Action, Offer
from controlplane.offline.by_hand import by_hand, patches_to_write
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.scope import namespaces_of, tenants_of, visible
from scheduler.explain.answers import Patch, Step, StepCode
from scheduler.manifests import kinds
from scheduler.reasons.redaction import Redactor

#: The steps that a quota request can stand for.
REQUESTED = (StepCode.RAISE_LIMIT, StepCode.RAISE_DESERVED)


class Rights:
    def __init__(self, actor: User, job: Job) -> None:
        self._actor, self._job = actor, job

    def offer(self, offer: Offer) -> Offer | None:
        """None if it cannot be told without another tenant's name."""
        ways = [self.way(step) for step in offer.steps if step.actor != "time"]
        if redactor := self._redactor:
            if any(self._writes_anothers_name(step, redactor) for step in offer.steps):
                return None
            steps = tuple(map(self._with_own_patches, offer.steps))
            offer = replace(
                offer,
                steps=steps,
                patches=tuple(patch for step in steps for patch in step.patches),
                by_hand=tuple(line for step in steps for line in by_hand(step)),
            )
        actions = {action for action, _ in ways}
        if not actions or "none" in actions:
            return replace(offer, obstacle=" ".join(dict.fromkeys(why for _, why in ways if why)))
        return replace(offer, action="request" if "request" in actions else "apply")

    def way(self, step: Step) -> tuple[Action, str]:
        """What the user can do about the step, and if nothing, why."""
        if step.code == StepCode.ADD_NODES:
            return "none", "Pumice does not add nodes."
        if step.code == StepCode.MAKE_PODS:
            return "none", "If they were evicted and nothing makes them again, submit the job anew."
        if step.code == StepCode.RAISE_GROUP_LIMIT:
            return "none", "Pumice does not change a queue's node group limits; an admin can, with kubectl."
        if step.code in REQUESTED and not self._actor.is_admin and self.on_quotas(step):
            if self.on_quotas(step, role=MemberRole.OWNER):
                return "request", ""
            return "none", "An owner of your tenant can turn this into a quota request."
        obstacles = [self._obstacle(step, patch) for patch in patches_to_write(step)] or ["Ask an admin."]
        return ("none", next(filter(None, obstacles))) if any(obstacles) else ("apply", "")

    def on_quotas(self, step: Step, role: str = "") -> list[Patch]:
        """The step's patches on the quotas of the user's tenants."""
        own = set(Quota.objects.filter(tenant__in=tenants_of(self._actor, role=role)).values_list("name", flat=True))
        return [patch for patch in step.patches if patch.kind == kinds.QUEUE.name and patch.name in own]

    def _obstacle(self, step: Step, patch: Patch) -> str:
        admin = self._actor.is_admin
        if patch.kind in (kinds.QUEUE.name, kinds.NODE.name) and not patch.delete:
            return "" if admin else f"Only an admin can change a {patch.kind.lower()}."
        if patch.kind == kinds.NAMESPACE_QUEUE.name and not patch.delete:
            owns = admin or patch.namespace in namespaces_of(self._actor, role=MemberRole.OWNER)
            return "" if owns else "Only an admin or an owner of the tenant can change that queue."
        job = self._job
        if patch.merge is None or (patch.kind, patch.namespace, patch.name) != (job.kind, job.namespace, job.name):
            return f"Pumice does not change a {patch.kind}; use kubectl."
        if not (admin or job.namespace in self._namespaces):
            return "Only an admin or a member of the job's tenant can change the job."
        if job.owner and (step.resubmits or job.kind != JobKind.JOB):
            return f"{job.owner} made this job, so the change belongs there."
        if step.resubmits and job.kind != JobKind.JOB:
            return "Pumice can submit only a Volcano Job again."
        return resubmission_risk(job) if step.resubmits else ""

    def _with_own_patches(self, step: Step) -> Step:
        """The patches on what is not the tenant's are left out, since they hold its labels and its amounts."""
        return replace(step, patches=tuple(filter(self._is_own, step.patches)))

    def _is_own(self, patch: Patch) -> bool:
        return patch.namespace in self._namespaces or (patch.kind == kinds.QUEUE.name and patch.name in self._queues)

    def _writes_anothers_name(self, step: Step, redactor: Redactor) -> bool:
        """As a toleration of the taint that keeps nodes for another tenant would."""
        merges = [patch.merge for patch in step.patches if patch.namespace in self._namespaces]
        known = set(_texts(self._job.manifest))
        return any(map(redactor.names_another, set(_texts(merges)) - known))

    @cached_property
    def _redactor(self) -> Redactor | None:
        return redactor_for(self._actor)

    @cached_property
    def _namespaces(self) -> list[str]:
        return namespaces_of(self._actor)

    @cached_property
    def _queues(self) -> set[str]:
        return set(visible(Queue, self._actor).values_list("key", flat=True))


def resubmission_risk(job: Job) -> str:
    """What deleting the Job would destroy, as a sentence, or ""."""
    if job.ready:
        return "Some of its pods run, and submitting it again would stop them."
    volumes = (job.manifest.get("spec") or {}).get("volumes") or ()
    if job.started_at and any(volume.get("volumeClaim") is not None for volume in volumes):
        return "It has run before, and submitting it again would delete the volumes that it wrote."
    return ""


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(item)
