"""The plugins, by Volcano's names."""

from typing import Any

from scheduler.framework.plugin import Plugin
from scheduler.plugins.binpack import Binpack
from scheduler.plugins.capacity import Capacity
from scheduler.plugins.cdp import CoolDown
from scheduler.plugins.conformance import Conformance
from scheduler.plugins.deviceshare import DeviceShare
from scheduler.plugins.drf import Drf
from scheduler.plugins.extender import Extender
from scheduler.plugins.fairshare import Fairshare
from scheduler.plugins.fragmentation import Fragmentation
from scheduler.plugins.gang import Gang
from scheduler.plugins.group_topology import GroupTopologyAffinity
from scheduler.plugins.hero import Hero
from scheduler.plugins.network_topology import NetworkTopologyAware
from scheduler.plugins.nodegroup import NodeGroup
from scheduler.plugins.nodeorder import NodeOrder
from scheduler.plugins.numa_aware import NumaAware
from scheduler.plugins.overcommit import Overcommit
from scheduler.plugins.pdb import DisruptionBudgets
from scheduler.plugins.predicates import Predicates
from scheduler.plugins.priority import Priority
from scheduler.plugins.proportion import Proportion
from scheduler.plugins.rescheduling import Rescheduling
from scheduler.plugins.resource_strategy_fit import ResourceStrategyFit
from scheduler.plugins.resourcequota import ResourceQuotas
from scheduler.plugins.sla import Sla
from scheduler.plugins.task_topology import TaskTopology
from scheduler.plugins.tdm import TimeDivision
from scheduler.plugins.usage import Usage

_ALL: tuple[type[Plugin[Any]], ...] = (
    Binpack,
    Capacity,
    Conformance,
    CoolDown,
    DeviceShare,
    DisruptionBudgets,
    Drf,
    Extender,
    Fairshare,
    Fragmentation,
    Gang,
    GroupTopologyAffinity,
    Hero,
    NetworkTopologyAware,
    NodeGroup,
    NodeOrder,
    NumaAware,
    Overcommit,
    Predicates,
    Priority,
    Proportion,
    Rescheduling,
    ResourceQuotas,
    ResourceStrategyFit,
    Sla,
    TaskTopology,
    TimeDivision,
    Usage,
)
PLUGINS = {plugin.name: plugin for plugin in _ALL}
