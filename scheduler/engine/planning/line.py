"""Whose turn it is at each moment of the plan over time."""

import numpy as np

from scheduler.engine.planning.outlook import Outlook, User
from scheduler.manifests.gpus import measure
from scheduler.plugins.reservation.plugin import EARNS_AFTER_S
from scheduler.state.arrays import Floats, Ints
from scheduler.times.run_times import UNKNOWN


class PlannedLine:
    """Jobs are known by their places in the outlook. It follows queue shares, and the turns that waiting earns."""

    def __init__(self, outlook: Outlook) -> None:
        jobs, self._keeping = outlook.waiting, outlook.keeping
        self._queue_numbers = {queue: i for i, queue in enumerate(outlook.shares)}
        self._queues = np.array([self._queue_numbers[each.queue] for each in jobs], np.int64)
        self._shares = np.array(list(outlook.shares.values()), float).reshape(-1, 3).T
        self._priorities, self._created, self._lengths = (
            np.array([(each.priority, each.created, each.run_time.likely) for each in jobs], float).reshape(-1, 3).T
        )
        present = dict.fromkeys(each.user for some in (jobs, outlook.running) for each in some)
        self._user_numbers = {user: i for i, user in enumerate(present)}
        self._users = np.array([self._user_numbers[each.user] for each in jobs], np.int64)
        self._held, self._last_starts = np.zeros((2, len(present)))
        for each in outlook.running:
            user = self._user_numbers[each.user]
            self._held[user] += measure(each.held)
            self._last_starts[user] = max(self._last_starts[user], each.began)
        queues = [self._queue_numbers[queue] for queue, *_ in present if queue in self._queue_numbers]
        self._crowds = np.bincount(np.array(queues, np.int64))

    def charge(self, user: User, thousandths: int, now: float) -> None:
        if thousandths > 0:
            self._last_starts[self._user_numbers[user]] = now
        self._held[self._user_numbers[user]] += thousandths
        if (queue := self._queue_numbers.get(user[0])) is not None:
            self._shares[1, queue] += thousandths

    def first_of(self, jobs: Ints, now: float) -> tuple[int, Ints]:
        """The first job of the queue that is furthest below its share, and the others."""
        priority, held, deserved = self._shares[:, self._queues[jobs]]
        share = np.where(deserved > 0, held / np.maximum(deserved, 1), 1 + held * 1e-9)
        ahead = np.arange(len(jobs))
        for key in (-priority, share):
            ahead = ahead[key[ahead] == key[ahead].min()]
        first = int(ahead[np.lexsort((jobs[ahead], *self._turns(jobs[ahead], held[ahead], now)))[0]])
        return int(jobs[first]), np.delete(jobs, first)

    def _turns(self, jobs: Ints, queue_held: Floats, now: float) -> tuple[Floats, ...]:
        """As the plugin `reservation` will order them by then. The last key decides first."""
        if not self._keeping:
            return ()
        overdue_after, users = self._keeping.overdue_after, self._users[jobs]
        is_served = self._held[users] * self._crowds[self._queues[jobs]] > queue_held
        waited = now - np.maximum(self._created[jobs], self._last_starts[users] * is_served)
        is_known = self._lengths[jobs] < UNKNOWN
        lengths = np.where(is_known, self._lengths[jobs], overdue_after)
        earns_after = np.where(is_known, EARNS_AFTER_S, max(EARNS_AFTER_S, self._keeping.reserve_after))
        overdue = np.where(waited >= overdue_after, waited, 0)
        earned = np.where((waited >= earns_after) & (waited < overdue_after), waited / lengths, 0)
        return -earned, -overdue, -self._priorities[jobs]
