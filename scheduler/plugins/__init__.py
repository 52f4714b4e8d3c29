"""The plugins, by Volcano's names."""

from typing import Any

from scheduler.framework.plugin import Plugin
from scheduler.plugins.binpack import Binpack
from scheduler.plugins.capacity import Capacity
from scheduler.plugins.conformance import Conformance
from scheduler.plugins.drf import Drf
from scheduler.plugins.gang import Gang
from scheduler.plugins.nodeorder import NodeOrder
from scheduler.plugins.overcommit import Overcommit
from scheduler.plugins.predicates import Predicates
from scheduler.plugins.priority import Priority

_ALL: tuple[type[Plugin[Any]], ...] = (
    Binpack,
    Capacity,
    Conformance,
    Drf,
    Gang,
    NodeOrder,
    Overcommit,
    Predicates,
    Priority,
)
PLUGINS = {plugin.name: plugin for plugin in _ALL}
