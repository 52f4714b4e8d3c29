"""The actions, by Volcano's names."""

from scheduler.actions.allocate import Allocate
from scheduler.actions.backfill import Backfill
from scheduler.actions.drain.action import Drain
from scheduler.actions.enqueue import Enqueue
from scheduler.actions.evicting import GangPreempt, GangReclaim, Preempt, Reclaim
from scheduler.actions.shuffle import Shuffle
from scheduler.framework.plugin import Action

_ALL: tuple[type[Action], ...] = (
    Enqueue,
    Allocate,
    Backfill,
    Preempt,
    Reclaim,
    GangPreempt,
    GangReclaim,
    Drain,
    Shuffle,
)
ACTIONS = {action.name: action for action in _ALL}
