"""The switches and arguments of Volcano's that load, and do nothing here. Each maps to why."""

from scheduler.framework.plugin import HOOKS
from scheduler.framework.setup import PluginSetup

_CACHED = "what a node's rules say of a pod is always cached"
_EVERY_DOMAIN = "every domain is looked at"
_EVERY_NODE = "every node is weighed, and the one where the least harm is done is taken"
_LEDGER = "the ledger is always saved, in the database"
_VOLUMES = "nodes are not scored by their volumes"
_SHARED_GPUS = "GPUs are shared by the plugin deviceshare, with deviceshare.VGPUEnable"
_PROPORTIONAL = "CPUs and memory are kept for idle GPUs by the plugin resource-strategy-fit, with proportional"

#: Entries of `configurations` that are no action's.
CONFIGURATIONS = {"init-params": "it sets up MindCluster's vNPUs, which are not supported"}

OF_EVERY_ACTION = {"predicateErrorCacheEnable": _CACHED}
OF_ACTIONS = {
    "enqueue": {"overcommit-factor": "give it to the plugin overcommit"},
    "preempt": {
        "enableTopologyAwarePreemption": _EVERY_NODE,
        "topologyAwarePreemptWorkerNum": _EVERY_NODE,
        "minCandidateNodesPercentage": _EVERY_NODE,
        "minCandidateNodesAbsolute": _EVERY_NODE,
        "maxCandidateNodesAbsolute": _EVERY_NODE,
    },
    "gangpreempt": {"maxDomains": _EVERY_DOMAIN},
    "gangreclaim": {"maxDomains": _EVERY_DOMAIN},
}
OF_PLUGINS = {
    "predicates": {
        "predicate.CacheEnable": _CACHED,
        "predicate.GPUSharingEnable": _SHARED_GPUS,
        "predicate.GPUNumberEnable": _SHARED_GPUS,
        "predicate.ProportionalEnable": _PROPORTIONAL,
        "predicate.resources": _PROPORTIONAL,
        "predicate.resources.*": _PROPORTIONAL,
        "volumebinding.weight": _VOLUMES,
        "volumebinding.shape": _VOLUMES,
    },
    "nodeorder": {"selectorspread.weight": "pods are spread by their topologySpreadConstraints"},
    "network-topology-aware": {"hypernode.gradient.evict.max-hypernodes": _EVERY_DOMAIN},
    "fairshare": {
        "fairshare.persistState": _LEDGER,
        "fairshare.stateNamespace": _LEDGER,
        "fairshare.stateConfigMap": _LEDGER,
    },
}

#: The switches that a plugin reads itself, beside those of its hooks.
_READ_BY = {
    "enableHierarchy": ("capacity", "drf", "nodegroup"),
    "enableJobReady": ("extender",),
    "enabledOverused": ("extender",),
}


def heeds(setup: PluginSetup, switch: str) -> bool:
    """Whether the plugin is any different with the switch on and off."""
    plugin = setup.plugin
    return plugin.name in _READ_BY.get(switch, ()) or any(
        own == switch and getattr(plugin, hook.__name__, hook) is not hook for hook, own in HOOKS.items()
    )
