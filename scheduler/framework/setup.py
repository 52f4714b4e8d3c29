"""A loaded config: the actions to run and the plugins to ask."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from scheduler.framework.arguments import Arguments
from scheduler.framework.metrics_source import MetricsSource
from scheduler.framework.plugin import HOOKS, Action, Plugin
from scheduler.framework.stages import Filtering, Granting, Placing, Scoring, Shares
from scheduler.manifests.gpus import GpuTable
from scheduler.manifests.health import SICK_WHEN
from scheduler.plan.fairshare import Account
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task

#: The engine does no I/O, so whoever loads the config supplies this.
#: Posts JSON to a URL, and returns the body of the reply within that many seconds. Raises CallFailed.
Post = Callable[[str, bytes, float], bytes]
_SEE_COHORTS = {Filtering.reject_nodes_now, Filtering.lead_towards, Scoring.score_nodes_now, Granting.fits_without}


class CacheSettings(NamedTuple):
    enabled: bool = True
    #: The watchdog: no job is skipped for more seconds than this.
    longest_skip: float = 300.0
    #: Whether only free room can change anything that matters, as in a replay in which nobody can evict.
    #: Even a short line then sleeps, and there is no sweep.
    only_room_matters: bool = False

    @classmethod
    def read(cls, arguments: Arguments) -> "CacheSettings":
        """Raises ConfigError."""
        usual = cls()
        enabled, longest = arguments.flag("enabled", True), arguments.duration("maxSkipDuration", usual.longest_skip)
        if not longest or longest < 1:
            raise arguments.error("maxSkipDuration", "expected a duration of 1s or more")
        arguments.finish()
        return cls(enabled, longest)


class CallFailed(Exception):
    """The message is shown to the job's owner, so it holds no address."""


class NoAnswer(CallFailed):
    """The service is down or too slow, so other calls would fail as well."""


@dataclass(frozen=True)
class PluginSetup:
    plugin: type[Plugin[Any]]
    settings: object
    switches: frozenset[str]
    tier: int

    @property
    def asks_outside(self) -> bool:
        return bool(self.plugin.reads and self.plugin.reads.outside)

    @cached_property
    def pod_reader(self) -> Callable[[Job, Task], Hashable] | None:
        """What tells like pods apart in the hooks that judge them together, if anything can."""
        reads = self.plugin.reads
        if reads is None:
            return (lambda job, task: task) if issubclass(self.plugin, Placing | Granting) else None
        return partial(reads.pod, self.settings) if reads.pod and not _SEE_COHORTS.isdisjoint(self.hooks) else None

    @cached_property
    def hooks(self) -> tuple[Callable[..., Any], ...]:
        """The hooks that the plugin overrides, and that are not switched off."""
        return tuple(
            hook
            for hook, switch in HOOKS.items()
            if getattr(self.plugin, hook.__name__, hook) is not hook and (switch is None or switch in self.switches)
        )


@dataclass(frozen=True)
class Config:
    actions: tuple[Action, ...]
    plugins: tuple[PluginSetup, ...]
    #: How outside services are reached. Without it, every call fails.
    post: Post | None = None
    #: Where the runtime asks for measured load.
    metrics: MetricsSource | None = field(default=None, kw_only=True)
    job_cache: CacheSettings = field(default=CacheSettings(), kw_only=True)
    #: A sentence for each switch or argument that was given, and does nothing.
    inert: tuple[str, ...] = field(default=(), kw_only=True)
    gpus: GpuTable = field(default=GpuTable(), kw_only=True)
    #: By condition, the status with which a node takes no GPU pod.
    sick_when: Mapping[str, str] = field(default_factory=SICK_WHEN.copy, kw_only=True, hash=False)
    #: Without them every job and pod is judged afresh, by itself. Tests hold that the plans are the same.
    shortcuts: bool = field(default=True, kw_only=True)

    def runs(self, action: str) -> bool:
        return any(each.name == action for each in self.actions)

    def setup_of(self, plugin: str) -> PluginSetup | None:
        return next((each for each in self.plugins if each.plugin.name == plugin), None)

    @cached_property
    def takes_shortcuts(self) -> bool:
        return self.shortcuts and all(each.plugin.reads for each in self.plugins)

    @cached_property
    def asks_outside(self) -> bool:
        """Whether an outside service hears of sessions and has a say in them, so that a trial session is not free."""
        return any(each.asks_outside for each in self.plugins)

    @cached_property
    def has_hierarchy(self) -> bool:
        """Whether queues form a tree, which NamespaceQueues need."""
        return any(
            issubclass(each.plugin, Shares) and each.plugin.nests_queues and "enableHierarchy" in each.switches
            for each in self.plugins
        )

    def after_session(self, state: State, now: float) -> None:
        for setup in self.plugins:
            setup.plugin.after_session(state, setup.settings, now)

    def restore_accounts(self, state: State, saved: Iterable[Account], since: float, now: float) -> None:
        for setup in self.plugins:
            setup.plugin.restore_accounts(state, setup.settings, saved, since, now)
