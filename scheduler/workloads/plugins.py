"""The plugins that a Job may name, and their flags."""

from collections.abc import Iterator, Mapping, Sequence

from scheduler.manifests.batch import JobSpec
from scheduler.manifests.meta import ManifestError

#: Each plugin's flags with their defaults. A default's type is the flag's.
FLAGS: dict[str, dict[str, str | int | bool]] = {
    "env": {},
    "svc": {"publish-not-ready-addresses": False, "disable-network-policy": False, "inject-hosts-env": True},
    "ssh": {"ssh-key-file-path": "/root/.ssh", "ssh-port": 22, "ssh-private-key": "", "ssh-public-key": ""},
    "pytorch": {
        "master": "master",
        "worker": "worker",
        "port": 23456,
        "wait-master-enabled": False,
        "wait-master-timeout": 300,
        "wait-master-image": "",
    },
    "mpi": {"master": "master", "worker": "worker", "port": 22},
    "tensorflow": {"ps": "ps", "worker": "worker", "chief": "chief", "evaluator": "evaluator", "port": 2222},
    "ray": {
        "head": "head",
        "worker": "worker",
        "headContainer": "head",
        "workerContainer": "worker",
        "port": 6379,
        "dashboardPort": 8265,
        "clientPort": 10001,
    },
    "hcclrank": {"master": "master", "worker": "worker"},
}
_IMPLIED = {"pytorch": ("svc",), "tensorflow": ("svc",), "ray": ("svc",), "mpi": ("svc", "ssh")}
#: The flag that names a task without which the plugin cannot work.
_LEADER = {"mpi": "master", "ray": "head"}
_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


def with_implied_plugins(plugins: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {**{implied: [] for name in plugins for implied in _IMPLIED.get(name, ())}, **plugins}


def plugin_flags(plugin: str, arguments: Sequence[str]) -> dict[str, str | int | bool]:
    """Every flag's value, read as Go's `flag` package reads them. Raises ManifestError."""
    field = f"spec.plugins.{plugin}"
    if plugin not in FLAGS:
        raise ManifestError(field, f"there is no such plugin; use one of {', '.join(FLAGS)}")
    flags = dict(FLAGS[plugin])
    remaining = filter(None, arguments)
    for argument in remaining:
        name, has_value, value = argument.lstrip("-").partition("=")
        if not argument.startswith("-") or name not in flags:
            known = ", ".join(f"--{flag}" for flag in flags) or "no flags"
            raise ManifestError(field, f"{argument.partition('=')[0][:64]!r} is not its flag; it takes {known}")
        default = FLAGS[plugin][name]
        if not has_value:
            value = "true" if isinstance(default, bool) else next(remaining, "")
        try:
            flags[name] = _BOOLEANS[value.lower()] if isinstance(default, bool) else type(default)(value)
        except (KeyError, ValueError):
            wanted = "true or false" if isinstance(default, bool) else "a whole number"
            raise ManifestError(field, f"--{name} is {value[:64]!r}; use {wanted}") from None
    return flags


def plugin_problems(spec: JobSpec) -> Iterator[ManifestError]:
    tasks = {task.name for task in spec.tasks}
    for plugin, arguments in spec.plugins.items():
        try:
            flags = plugin_flags(plugin, arguments)
        except ManifestError as error:
            yield error
            continue
        if (leader := _LEADER.get(plugin)) and flags[leader] not in tasks:
            problem = f"its {leader} task {flags[leader]!r} is missing; add it, or name another with --{leader}"
            yield ManifestError(f"spec.plugins.{plugin}", problem)
