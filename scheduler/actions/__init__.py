"""The actions, by Volcano's names."""

from scheduler.actions.allocate import Allocate
from scheduler.actions.backfill import Backfill
from scheduler.actions.enqueue import Enqueue
from scheduler.framework.action import Action

ACTIONS: dict[str, type[Action]] = {action.name: action for action in (Enqueue, Allocate, Backfill)}
