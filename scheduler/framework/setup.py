"""A loaded config: the actions to run and the plugins to ask."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from scheduler.framework.action import Action
from scheduler.framework.cache_settings import CacheSettings
from scheduler.framework.calls import Post
from scheduler.framework.metrics_source import MetricsSource
from scheduler.framework.plugin import HOOKS, Plugin
from scheduler.plan.fairshare import Account
from scheduler.state.cluster import State


@dataclass(frozen=True)
class PluginSetup:
    plugin: type[Plugin[Any]]
    settings: object
    switches: frozenset[str]
    tier: int

    @cached_property
    def hooks(self) -> tuple[str, ...]:
        """The hooks that the plugin has, and that are not switched off."""
        return tuple(
            name
            for name, switch in HOOKS.items()
            if getattr(self.plugin, name) is not getattr(Plugin, name) and (switch is None or switch in self.switches)
        )


@dataclass(frozen=True)
class Config:
    actions: tuple[Action, ...]
    plugins: tuple[PluginSetup, ...]
    #: How the extender is reached. Without it, every call to the extender fails.
    post: Post | None = None
    #: Where the runtime asks for measured load.
    metrics: MetricsSource | None = field(default=None, kw_only=True)
    job_cache: CacheSettings = field(default=CacheSettings(), kw_only=True)

    def runs(self, action: str) -> bool:
        return any(each.name == action for each in self.actions)

    def setup_of(self, plugin: str) -> PluginSetup | None:
        return next((each for each in self.plugins if each.plugin.name == plugin), None)

    @property
    def has_extender(self) -> bool:
        """Whether an outside service hears of sessions and has a say in them, so that a trial session is not free."""
        return self.setup_of("extender") is not None

    @cached_property
    def has_hierarchy(self) -> bool:
        """Whether queues form a tree, which NamespaceQueues need."""
        capacity = self.setup_of("capacity")
        return capacity is not None and "enableHierarchy" in capacity.switches

    def after_session(self, state: State, now: float) -> None:
        for setup in self.plugins:
            setup.plugin.after_session(state, setup.settings, now)

    def restore_accounts(self, state: State, saved: Iterable[Account], since: float, now: float) -> None:
        for setup in self.plugins:
            setup.plugin.restore_accounts(state, setup.settings, saved, since, now)
