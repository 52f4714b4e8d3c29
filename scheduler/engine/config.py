"""Volcano's scheduler config, checked whole when it is loaded."""

from scheduler.actions import ACTIONS
from scheduler.engine import inert
from scheduler.framework.arguments import Arguments, ConfigError, unknown
from scheduler.framework.metrics_source import read_source
from scheduler.framework.plugin import SWITCHES, Action
from scheduler.framework.setup import CacheSettings, Config, PluginSetup
from scheduler.framework.stages import Shares
from scheduler.manifests.gpus import GpuTable
from scheduler.manifests.health import SICK_WHEN
from scheduler.manifests.names import GPU
from scheduler.manifests.volcano.devices import Nvidia
from scheduler.plugins import PLUGINS

__all__ = ["Config", "ConfigError", "default_config", "parse_config"]

_SHARED_GPU = Nvidia().resource_memory_name

DEFAULT = {
    "actions": "enqueue, allocate, backfill, gangreclaim, gangpreempt, drain",
    "tiers": [
        {
            "plugins": [
                {"name": "priority"},
                {"name": "gang", "enableJobStarving": False},  # so that pods above a minimum may evict too
                *({"name": name} for name in ("conformance", "pdb", "cdp", "reservation", "fairshare")),
            ]
        },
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
    gpus = _gpu_table(top.section("gpus"))
    sick_when = _sick_when(top.section("sickNodeConditions"))
    top.finish()
    if not names:
        raise ConfigError('actions: none is given; write, for example, actions: "enqueue, allocate, backfill"')
    if top.raw("metrics") and not metrics:
        top.report("metrics", "it has neither a type nor an address")
    actions, plugins = _actions(top, names, configurations), _plugins(top, tiers)
    config = Config(
        actions, plugins, metrics=metrics, job_cache=job_cache, gpus=gpus, sick_when=sick_when, inert=tuple(top.inert)
    )
    for action in config.actions:
        if action.needs_plugin and not config.setup_of(action.needs_plugin):
            raise ConfigError(f"actions: {action.name} needs the plugin {action.needs_plugin}; add it to a tier")
    return config


def _sick_when(given: Arguments) -> dict[str, str]:
    found = dict(SICK_WHEN)
    for condition in given.keys():  # noqa: SIM118
        if (status := str(given.raw(condition)).capitalize()) not in ("True", "False", "Unknown", "Never"):
            raise given.error(condition, "expected the status that means sick (True, False or Unknown), or never")
        found[condition] = status
    return found


def _gpu_table(given: Arguments) -> GpuTable:
    resources, drivers = (given.section(name) for name in GpuTable._fields)
    table = GpuTable(*(tuple((key, each.text(key)) for key in sorted(each.keys())) for each in (resources, drivers)))
    for section, entries in zip((resources, drivers), table, strict=True):
        for key, whole in entries:
            if "/" not in whole or " " in whole:
                raise section.error(key, f"expected the resource that it counts towards, such as {GPU}")
    given.finish()
    return table


def _actions(top: Arguments, names: tuple[str, ...], configurations: list[object]) -> tuple[Action, ...]:
    given: dict[str, object] = {}
    for i, item in enumerate(configurations):
        entry = top.within(item, f"configurations[{i}]")
        name, its_arguments = entry.text("name"), entry.raw("arguments")
        if name in inert.CONFIGURATIONS:
            entry.report(name, inert.CONFIGURATIONS[name])
        elif name not in ACTIONS:
            raise entry.error("name", unknown("action", name, ACTIONS))
        elif name not in names:
            entry.report(name, "it is not among the actions")
        elif name in given:
            entry.report(name, "only the first entry for an action counts")
        else:
            given[name] = its_arguments
        entry.finish()
    actions = []
    for name in names:
        if name not in ACTIONS:
            raise ConfigError(f"actions: {unknown('action', name, ACTIONS)}")
        arguments = top.within(given.get(name), f"action {name}", "argument")
        for key, why in (inert.OF_EVERY_ACTION | inert.OF_ACTIONS.get(name, {})).items():
            arguments.ignore(key, why)
        actions.append(ACTIONS[name](arguments))
        arguments.finish()
    return tuple(actions)


def _plugins(top: Arguments, tiers: list[object]) -> tuple[PluginSetup, ...]:
    setups: dict[str, PluginSetup] = {}
    for i, item in enumerate(tiers):
        tier = top.within(item, f"tiers[{i}]")
        for j, plugin in enumerate(tier.items("plugins")):
            entry = top.within(plugin, f"tiers[{i}].plugins[{j}]")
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
    arguments = entry.within(entry.raw("arguments"), f"plugin {name}", "argument")
    entry.finish()
    for key, why in inert.OF_PLUGINS.get(name, {}).items():
        arguments.ignore(key, why)
    setup = PluginSetup(PLUGINS[name], PLUGINS[name].read_settings(arguments), switches, tier)
    arguments.finish()
    for switch in SWITCHES:
        if entry.raw(switch) is not None and not inert.heeds(setup, switch):
            arguments.report(switch, "the plugin has no such step to switch")
    return setup
