"""The plugins, by Volcano's names."""

from typing import Any

from scheduler.framework.plugin import Plugin
from scheduler.plugins.deviceshare.plugin import DeviceShare
from scheduler.plugins.extender.plugin import Extender
from scheduler.plugins.fragmentation.plugin import Fragmentation
from scheduler.plugins.gang import Gang
from scheduler.plugins.hero.plugin import Hero
from scheduler.plugins.load.rescheduling import Rescheduling
from scheduler.plugins.load.tdm import TimeDivision
from scheduler.plugins.load.usage import MeasuredUsage
from scheduler.plugins.nodegroup.plugin import NodeGroup
from scheduler.plugins.numa.plugin import NumaAware
from scheduler.plugins.predicates.plugin import Predicates
from scheduler.plugins.priority import Priority
from scheduler.plugins.protections.cdp import CoolDown
from scheduler.plugins.protections.conformance import Conformance
from scheduler.plugins.protections.pdb import DisruptionBudgets
from scheduler.plugins.reservation.plugin import Reservations
from scheduler.plugins.scoring.binpack import Binpack
from scheduler.plugins.scoring.nodeorder import NodeOrder
from scheduler.plugins.scoring.resource_strategy_fit import ResourceStrategyFit
from scheduler.plugins.shares.capacity import Capacity
from scheduler.plugins.shares.drf import Drf
from scheduler.plugins.shares.fairshare import Fairshare
from scheduler.plugins.shares.overcommit import Overcommit
from scheduler.plugins.shares.proportion import Proportion
from scheduler.plugins.shares.resourcequota import ResourceQuotas
from scheduler.plugins.sla import Sla
from scheduler.plugins.topology.group_topology import GroupTopologyAffinity
from scheduler.plugins.topology.network_topology import NetworkTopologyAware
from scheduler.plugins.topology.task_topology import TaskTopology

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
    Reservations,
    ResourceQuotas,
    ResourceStrategyFit,
    Sla,
    TaskTopology,
    TimeDivision,
    MeasuredUsage,
)
PLUGINS = {plugin.name: plugin for plugin in _ALL}
