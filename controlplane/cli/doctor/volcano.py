"""Whether Volcano runs, and what Pumice makes of its scheduler config."""

from collections.abc import Iterator
from pathlib import Path

from controlplane.cli.doctor import Note
from controlplane.cluster.listing import key_of, objects
from controlplane.cluster.port import Cluster, ClusterError, NotFound
from controlplane.inputs.files import CONFIG_MAP_KEY, InputError, config_document, load_scheduler_config
from controlplane.runtime.volcano import find_volcano
from scheduler.engine.config import Config, ConfigError, parse_config
from scheduler.manifests.kinds import CONFIG_MAP, DEPLOYMENT
from scheduler.manifests.meta import Json

#: Where Volcano's chart puts it, under the usual names.
USUAL_CONFIG_MAP = "volcano-system/volcano-scheduler-configmap"


def check_volcano(cluster: Cluster) -> Iterator[Note]:
    try:
        signs = find_volcano(cluster)
    except ClusterError as error:
        yield Note("warning", f"Cannot tell whether Volcano is running: {error}", "Run doctor as an account that may.")
        return
    if signs:
        yield Note(
            "warning",
            f"Volcano is running, so Pumice can only observe. Found: {'; '.join(signs)}.",
            "Try Pumice with --observe. To switch, scale Volcano's Deployments to zero and delete its webhooks.",
        )
    else:
        yield Note("ok", "No Volcano is running.")


def check_config(cluster: Cluster, own_file: Path | None, config_map: str) -> Iterator[Note]:
    """`config_map` is Volcano's, as `namespace/name`, or "" to look for it. Raises ClusterError."""
    own, title = None, str(own_file) if own_file else "Pumice's default config"
    try:
        own = load_scheduler_config(own_file)
    except InputError as error:
        yield Note("error", f"Pumice would refuse {error}.", "Mend the file.")
    yield from _inert(own, title) if own else ()
    found = list(_config_maps(cluster, config_map))
    if config_map and not found:
        yield Note("error", f"There is no ConfigMap {config_map} with {CONFIG_MAP_KEY}.", "Check --volcano-config.")
    elif own and not found:
        yield Note("ok", f"There is no ConfigMap of Volcano's to compare with. Pumice would load {title}.")
    for each in found:
        name, namespace = each["metadata"]["name"], each["metadata"]["namespace"]
        save = f"`kubectl -n {namespace} get configmap {name} -o yaml > scheduler.yaml`"
        try:
            theirs = parse_config(config_document([each | {"kind": CONFIG_MAP.name}]))
        except (ConfigError, InputError) as error:
            # A file of the operator's own shows that this has been seen to.
            yield Note(
                "warning" if own_file else "error",
                f"Pumice would refuse Volcano's config in ConfigMap {key_of(each)}: {error}.",
                f"Run {save}, mend that, and give the file to --scheduler-config.",
            )
            continue
        yield Note("ok", f"Pumice would load Volcano's config in ConfigMap {key_of(each)}.")
        yield from _inert(theirs, f"ConfigMap {key_of(each)}")
        if own and (changes := list(differences(theirs, own))):
            yield Note(
                "warning",
                f"Against Volcano's config, {title} {'; '.join(changes)}.",
                f"To schedule as Volcano does, run {save} and give the file to --scheduler-config.",
            )


def _inert(config: Config, title: str) -> Iterator[Note]:
    return (Note("warning", f"{title}: {each}.", "Leave it out, if you can do without it.") for each in config.inert)


def differences(theirs: Config, ours: Config) -> Iterator[str]:
    """Each finishes the sentence "Against theirs, ours ..."."""
    actions = [[action.name for action in config.actions] for config in (theirs, ours)]
    if actions[0] != actions[1]:
        yield f"runs the actions {', '.join(actions[1])} in place of {', '.join(actions[0])}"
    old, new = ({setup.plugin.name: setup for setup in config.plugins} for config in (theirs, ours))
    shared = [name for name in old if name in new]
    for what, names in (
        ("adds the plugins", [name for name in new if name not in old]),
        ("lacks the plugins", [name for name in old if name not in new]),
        ("gives other arguments to", [name for name in shared if old[name].settings != new[name].settings]),
        ("sets other switches for", [name for name in shared if old[name].switches != new[name].switches]),
        ("has another tier for", [name for name in shared if old[name].tier != new[name].tier]),
    ):
        if names:
            yield f"{what} {', '.join(names)}"
    if shared != [name for name in new if name in old]:
        yield "has its plugins in another order"
    settings = {action.name: vars(action) for action in theirs.actions}
    if names := [each.name for each in ours.actions if settings.get(each.name, vars(each)) != vars(each)]:
        yield f"gives other arguments to the actions {', '.join(names)}"


def _config_maps(cluster: Cluster, given: str) -> Iterator[Json]:
    for key in [given] if given else sorted(_mounted(cluster)) or [USUAL_CONFIG_MAP]:
        namespace, _, name = key.partition("/")
        try:
            found = cluster.get(CONFIG_MAP, namespace, name)
        except NotFound:
            continue
        if CONFIG_MAP_KEY in found.get("data", {}):
            yield found


def _mounted(cluster: Cluster) -> set[str]:
    return {
        f"{deployment['metadata']['namespace']}/{volume['configMap']['name']}"
        for deployment in objects(cluster, DEPLOYMENT, labels="app=volcano-scheduler")
        for volume in deployment["spec"]["template"]["spec"].get("volumes", ())
        if "name" in volume.get("configMap", {})
    }
