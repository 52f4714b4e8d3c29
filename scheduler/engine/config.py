"""Volcano's scheduler config, checked whole when it is loaded."""

from scheduler.actions import ACTIONS
from scheduler.framework.arguments import Arguments, ConfigError, unknown
from scheduler.framework.metrics_source import read_source
from scheduler.framework.plugin import SWITCHES, Action
from scheduler.framework.setup import CacheSettings, Config, PluginSetup
from scheduler.framework.stages import Shares
from scheduler.manifests.names import GPU
from scheduler.manifests.volcano.devices import Nvidia
from scheduler.plugins import PLUGINS

__all__ = ["Config", "ConfigError", "default_config", "parse_config"]

_SHARED_GPU = Nvidia().resource_memory_name

DEFAULT = {
    "actions": "enqueue, allocate, backfill, gangreclaim, gangpreempt, drain",
    "tiers": [
        {"plugins": [{"name": name} for name in ("priority", "gang", "conformance", "pdb", "cdp", "fairshare")]},
        {
            "plugins": [
                {"name": "drf"},
                {"name": "predicates"},
                {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}},
                {"name": "capacity", "enableHierarchy": True, "arguments": {"ancestorReclaimLevel": 10}},
                {"name": "hero"},
                {
                    "name": "network-topology-aware",
                    "arguments": {
                        "weight": 10,
                        "hypernode.binpack.resources": GPU,
                        f"hypernode.binpack.resources.{GPU}": 10,
                    },
                },
                {"name": "group-topology-affinity", "arguments": {"weight": 20}},
                {"name": "task-topology", "arguments": {"task-topology.weight": 20}},
                {"name": "nodeorder"},
                {
                    "name": "binpack",
                    "arguments": {
                        "binpack.weight": 10,
                        "binpack.resources": f"{GPU}, {_SHARED_GPU}",
                        f"binpack.resources.{GPU}": 10,
                        f"binpack.resources.{_SHARED_GPU}": 10,
                    },
                },
                {"name": "fragmentation"},
            ]
        },
    ],
}


def default_config() -> Config:
    return parse_config(DEFAULT)


def parse_config(document: object) -> Config:
    """From the parsed YAML of a `volcano-scheduler.conf`. Raises ConfigError."""
    if not isinstance(document, dict):
        raise ConfigError("expected a mapping with the keys actions and tiers")
    top = Arguments(document, "", noun="key")
    names, configurations, tiers = top.words("actions"), top.items("configurations"), top.items("tiers")
    metrics = read_source(top.raw("metrics"))
    job_cache = CacheSettings.read(top.section("unschedulableJobCache"))
    top.finish()
    if not names:
        raise ConfigError('actions: none is given; write, for example, actions: "enqueue, allocate, backfill"')
    config = Config(_actions(names, configurations), _plugins(tiers), metrics=metrics, job_cache=job_cache)
    for action in config.actions:
        if action.needs_plugin and not config.setup_of(action.needs_plugin):
            raise ConfigError(f"actions: {action.name} needs the plugin {action.needs_plugin}; add it to a tier")
    return config


def _actions(names: tuple[str, ...], configurations: list[object]) -> tuple[Action, ...]:
    given: dict[str, object] = {}
    for i, item in enumerate(configurations):
        entry = Arguments(item, f"configurations[{i}]", noun="key")
        name = entry.text("name")
        if name not in ACTIONS:
            raise entry.error("name", unknown("action", name, ACTIONS))
        given[name] = entry.raw("arguments")
        entry.finish()
    actions = []
    for name in names:
        if name not in ACTIONS:
            raise ConfigError(f"actions: {unknown('action', name, ACTIONS)}")
        arguments = Arguments(given.get(name), f"action {name}")
        actions.append(ACTIONS[name](arguments))
        arguments.finish()
    return tuple(actions)


def _plugins(tiers: list[object]) -> tuple[PluginSetup, ...]:
    setups: dict[str, PluginSetup] = {}
    for i, item in enumerate(tiers):
        tier = Arguments(item, f"tiers[{i}]", noun="key")
        for j, plugin in enumerate(tier.items("plugins")):
            entry = Arguments(plugin, f"tiers[{i}].plugins[{j}]", noun="key")
            setup = _plugin(entry, i)
            if setups.setdefault(setup.plugin.name, setup) is not setup:
                raise entry.error("name", f"plugin {setup.plugin.name} is listed twice")
        tier.finish()
    if len(sharing := sorted(name for name, each in setups.items() if issubclass(each.plugin, Shares))) > 1:
        raise ConfigError(f"tiers: {' and '.join(sharing)} both set what a queue deserves; keep one of them")
    return tuple(setups.values())


def _plugin(entry: Arguments, tier: int) -> PluginSetup:
    name = entry.text("name")
    if name not in PLUGINS:
        raise entry.error("name", unknown("plugin", name, PLUGINS))
    switches = frozenset(switch for switch in SWITCHES if entry.flag(switch, switch != "enableHierarchy"))
    arguments = Arguments(entry.raw("arguments"), f"plugin {name}")
    entry.finish()
    settings = PLUGINS[name].read_settings(arguments)
    arguments.finish()
    return PluginSetup(PLUGINS[name], settings, switches, tier)
