"""A copy of the cluster on which changes can be tried."""

from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import replace as changed

from msgspec.structs import replace

from scheduler.engine.schedule import decide
from scheduler.engine.settle import add_pod, group_for, lacks_pods, settle, state_of
from scheduler.explain.answers import Patch
from scheduler.explain.sifting import Sifter
from scheduler.explain.trial import Address, TrialState, address_of
from scheduler.framework.memo import Memo
from scheduler.framework.session import Session
from scheduler.framework.setup import Config
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.merging import merged
from scheduler.manifests.meta import Manifest, ManifestError, Unreadable, object_key
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.manifests.volcano import batch
from scheduler.manifests.volcano.bus import Command
from scheduler.plan.fairshare import Account
from scheduler.plan.plan import Plan
from scheduler.plan.timetable import KeptRoom, PastRun
from scheduler.plugins.books import KINDS
from scheduler.state.cluster import group_key
from scheduler.state.jobs import Job
from scheduler.times.history import HistoryBook
from scheduler.workloads.pods import needs_group, own_group_name

#: With more waiting jobs than this, a live world is crowded.
MOST_SETTLED = 64
_PATCHABLE = {kind.name: kind for kind in (*KINDS, kinds.COMMAND)}


class World:
    """Every question leaves it as it was. Not safe for several threads."""

    def __init__(
        self,
        objects: Iterable[Manifest],
        config: Config,
        now: float,
        accounts: Iterable[Account] = (),
        scope: Scope = USUAL_SCOPE,
        past_runs: Iterable[PastRun] = (),
        kept: Mapping[str, KeptRoom] | None = None,
        *,
        is_live: bool = False,
    ) -> None:
        #: Whether a scheduler runs on it, so that the evictions that its waiting jobs could make have been made.
        self.is_live = is_live
        #: Within a sifted trial, the keys of the jobs that are looked at in full.
        self.awake: Container[str] | None = None
        #: Whether the config has an extender. It is never asked, since it would take a trial for the real thing.
        self.asks_outside = config.asks_outside
        self.config, self.now = without_outside_calls(config), now
        #: The objects as they were given, as opposed to those that controllers would make. None for one deleted.
        self.given: MutableMapping[Address, Manifest | None] = {address_of(obj): obj for obj in objects}
        self.state = TrialState(scope)
        self.memo = Memo()
        #: Rises with every `put` and `drop`.
        self.version = 0
        state_of(filter(None, self.given.values()), self.state)
        self.state.keep(dict(kept or {}))
        for run in past_runs:
            self.state.book(HistoryBook).learn(run)
        self.config.after_session(self.state, now)
        self.config.restore_accounts(self.state, accounts, now, now)

    @property
    def is_crowded(self) -> bool:
        """Whether its line is too long to settle for a question, and need not be."""
        count = self.memo.get("waiting", None, self.version, lambda: len(self.state.every_waiting_job()))
        return self.is_live and self.config.takes_shortcuts and count > MOST_SETTLED

    def put(self, obj: Manifest) -> None:
        self.version += 1
        self.given[address_of(obj)] = obj
        self._put(obj)

    def drop(self, obj: Manifest) -> None:
        self.version += 1
        self.given.pop(address_of(obj), None)
        self._drop(obj)

    def get(self, kind: kinds.Kind, key: str) -> Manifest | None:
        obj = self.given.get((kind, key))
        return None if isinstance(obj, Unreadable) else obj

    def find(self, namespace: str, name: str) -> str | None:
        """The key of a job, by the name of its Volcano Job, its PodGroup or its pod."""
        key = object_key(namespace, name)
        if isinstance(owner := self.get(kinds.JOB, key), batch.Job):
            return group_key(owner)
        if key in self.state.jobs and not self.state.jobs[key].is_empty:
            return key
        return (task.job or None) if (task := self.state.tasks.get(key)) else None

    @contextmanager
    def trial(
        self,
        config: Config | None = None,
        *,
        only: Container[str] | None = None,
        told: Container[str] | None = None,
        sifted: bool = False,
    ) -> Iterator[None]:
        """Whatever is applied or settled inside is undone at its end.

        Waiting jobs that are not in `only` stand still or, if `sifted`, take free room but evict nobody. Those not
        in `told` get no reasons.
        """
        state, kept = self.state, (self.given, self.config, self.memo, self.now)
        lacking = self.memo.get(
            "lacking", None, self.version, lambda: {k for k, job in state.jobs.items() if lacks_pods(job)}
        )
        state.touched.jobs = set(lacking)
        self.given = ChainMap({}, self.given)
        if config:
            self.config, self.memo = without_outside_calls(config), Memo()
        try:
            with state.trial():
                state.listeners = told
                state.focus, self.awake = (None, only) if sifted else (only, None)
                yield
        finally:
            (self.given, self.config, self.memo, self.now), self.awake = kept, None

    def pass_time(self, until: float) -> None:
        """Within a trial. No job ends meanwhile."""
        state, self.now = self.state, max(self.now, until)
        # No kubelet starts them here, so their gangs would pass the ready timeout. One in trouble still does.
        for job in [each for each in state.health.coming_up.values() if not each.troubled]:
            for pod in [task.pod for task in job.placed_tasks() if not task.running]:
                state.put(replace(pod, status=replace(pod.status, phase="Running")))

    def settle(self) -> Plan:
        plan = settle(self.state, self.config, self.now, self.memo, self.schedule)
        self.state.note_nominations(plan)
        return plan

    def schedule(self) -> Plan:
        """One session, of which nothing counts as done."""
        state, session = self.state, Session(self.state, self.config, self.now, self.memo)
        if self.awake is not None:
            return self.memo.get("sifter", None, None, lambda: Sifter(state)).schedule(session, self.awake)
        state.effort += len(jobs := state.waiting_jobs())
        return decide(session, jobs).plan

    def leave_out(self, jobs: list[Job], *, wholly: Container[Job]) -> None:
        """Within a trial: these waiting jobs have had their turn. Those in `wholly` lose their promised quota too."""
        state = self.state
        state.absent = absent = {job.key for job in jobs}
        state.keep({key: room for key, room in state.kept.items() if key not in absent})
        for job in jobs:
            if job in wholly and not job.allocated:
                self.remove(job)

    def session(self) -> Session:
        """For asking the plugins. Whoever moves a pod in it must roll that back."""
        session = Session(self.state, self.config, self.now, self.memo)
        session.open()
        return session

    def apply(self, patch: Patch) -> None:
        """Within a trial. Raises ManifestError."""
        kind, key = _PATCHABLE.get(patch.kind), object_key(patch.namespace, patch.name)
        if not kind:
            raise ManifestError(
                "kind", f"scheduling does not read {patch.kind[:64]!r}; use one of {', '.join(sorted(_PATCHABLE))}"
            )
        if (patch.merge is not None) + (patch.create is not None) + patch.delete != 1:
            raise ManifestError("", "a patch has exactly one of merge, create and delete")
        old = self.get(kind, key) or self._built_in(kind, key)
        if bool(old) == (patch.create is not None):
            raise ManifestError("name", f"{kind.name} {key} {'exists already' if old else 'was not found'}")
        if old and patch.delete:
            self.given[kind, key] = None
            self._drop(old)
            return
        new = convert(merged(plain(old), patch.merge) if old else patch.create, kind.struct)
        new = replace(new, metadata=replace(new.metadata, name=patch.name, namespace=patch.namespace))
        if isinstance(new, Command):
            self._resume(new)
            return
        self.given[kind, key] = new
        self._put(new)
        if error := self.state.set_aside.get((kind.name, key)):
            raise ManifestError("", f"{kind.name} {key}: {error}")

    def remove(self, job: Job) -> None:
        """The job ends, and all its objects go."""
        pods = [task.pod for tasks in job.tasks for task in tasks.values()]
        for obj in filter(None, (*pods, job.group, job.owner)):
            self.state.drop(obj)

    def _put(self, obj: Manifest) -> None:
        """With what the controllers would make of it, where that was not given too."""
        state = self.state
        if isinstance(obj, Pod):
            key = object_key(obj.metadata.namespace, own_group_name(obj))
            own = state.jobs.get(key) if needs_group(obj, state.scope) else None
            if own and own.group and not self.get(kinds.POD_GROUP, own.key) and not obj.metadata.controller:
                state.drop(own.group)
            add_pod(state, obj)
            return
        state.put(obj)
        job = state.jobs.get(group_key(obj)) if isinstance(obj, batch.Job) else None
        if job and job.owner and not self.get(kinds.POD_GROUP, job.key):
            if job.group:
                state.drop(job.group)
            if lacks_pods(job):
                state.put(group_for(state, job.owner))

    def _drop(self, obj: Manifest) -> None:
        task = self.state.tasks.get(obj.key) if isinstance(obj, Pod) else None
        job = self.state.jobs.get(group_key(obj) if isinstance(obj, batch.Job) else task.job if task else "")
        self.state.drop(obj)
        is_left = job and job.group and not (self.get(kinds.POD_GROUP, job.key) or job.owner or any(job.tasks))
        if job and (is_left or isinstance(obj, batch.Job)):
            self.remove(job)

    def _resume(self, command: Command) -> None:
        target = self.get(kinds.JOB, object_key(command.metadata.namespace, command.target.name))
        if command.action != "ResumeJob" or not isinstance(target, batch.Job):
            raise ManifestError("action", "only ResumeJob, for a Job that exists, can be tried")
        resumed = self.given[kinds.JOB, target.key] = replace(target, status=batch.JobStatus())
        self._put(resumed)

    def _built_in(self, kind: kinds.Kind, key: str) -> Manifest | None:
        built_in = names.ROOT_QUEUE, names.DEFAULT_QUEUE, self.state.scope.default_queue
        is_built_in = kind is kinds.QUEUE and key in built_in
        return record.manifest if is_built_in and (record := self.state.queues.records.get(key)) else None


def without_outside_calls(config: Config) -> Config:
    return changed(config, plugins=tuple(each for each in config.plugins if not each.asks_outside))
