"""Which waiting units are released, and why each of the others waits."""

import heapq
import math
from dataclasses import dataclass, field

from scheduler.job_queueing.ledger import Entry, Ledger, Rules
from scheduler.job_queueing.names import BLOCK, MAX_JOBS, ROUND
from scheduler.reasons import Reason
from scheduler.reasons.queue import OverLimit
from scheduler.reasons.queueing import BehindInLine, NoQuota
from scheduler.state.queues.tree import Usage


@dataclass(slots=True)
class Decision:
    #: Keys, in the order of release.
    released: list[str] = field(default_factory=list)
    #: For every other unit that waits, each queue's in its order.
    reasons: dict[str, Reason] = field(default_factory=dict)
    #: Those that were tried under Round for the first time, and did not fit.
    parked: list[str] = field(default_factory=list)
    #: When a unit that is passed over may be tried again.
    wake_at: float = math.inf


def decide(ledger: Ledger, now: float) -> Decision:
    """Leaves the ledger as it was."""
    decision = Decision()
    for key, entry in ledger.waiting.get("", {}).items():
        decision.reasons[key] = NoQuota(ledger.invalid.get(entry.namespace, ""))
    lines = {queue: _Line(ledger, queue, now, decision) for queue, held in ledger.waiting.items() if queue and held}
    turns = [turn for line in lines.values() if (turn := line.next_turn())]
    heapq.heapify(turns)
    charged = []
    while turns:
        line = lines[heapq.heappop(turns)[-1]]
        if taken := line.take():
            usage = Usage(allocated=taken.request | {MAX_JOBS: 1})
            ledger.charge(line.queue, usage, 1)
            charged.append((line.queue, usage))
            decision.released.append(taken.key)
        if turn := line.next_turn():
            heapq.heappush(turns, turn)
    for line in lines.values():
        line.explain(decision)
    for queue, usage in charged:
        ledger.charge(queue, usage, -1)
    return decision


def in_order(ledger: Ledger, queue: str) -> list[Entry]:
    """The queue's waiting units, as they are tried."""
    entries = ledger.waiting.get(queue, {}).values()
    if ledger.policy(queue) == ROUND:
        return sorted(entries, key=lambda e: (e.parked or math.inf, -e.priority, e.created, e.name, e.key))
    return sorted(entries, key=lambda e: (-e.priority, e.created, e.name, e.key))


class _Line:
    """One pass down a queue. Use only rises meanwhile, so a request that did not fit once is not weighed again."""

    def __init__(self, ledger: Ledger, queue: str, now: float, decision: Decision) -> None:
        self.queue, self._ledger, self._policy = queue, ledger, ledger.policy(queue)
        self._entries: list[Entry] = []
        for entry in in_order(ledger, queue):
            if entry.obstacle and now < entry.not_before:
                decision.reasons[entry.key] = entry.obstacle
                decision.wake_at = min(decision.wake_at, entry.not_before)
            else:
                self._entries.append(entry)
        self._at = 0
        self._taken: set[str] = set()
        self._refusals: dict[tuple[tuple[str, int], ...], OverLimit] = {}

    def next_turn(self) -> tuple[bool, int, float, str] | None:
        """Moves on to the next unit that fits, and returns the queue's rank among all."""
        while self._at < len(self._entries):
            entry = self._entries[self._at]
            if not (refusal := self._refusal(entry)):
                priority = self._ledger.rules.get(self.queue, Rules()).priority
                return not self._ledger.below_min(self.queue), -priority, entry.created, self.queue
            if self._policy == BLOCK and not refusal.permanent:
                break
            self._at += 1
        return None

    def take(self) -> Entry | None:
        """None if another queue has since used the room of an ancestor."""
        entry = self._entries[self._at]
        if self._refusal(entry):
            return None
        self._at += 1
        self._taken.add(entry.key)
        return entry

    def explain(self, decision: Decision) -> None:
        # Anew, so that the numbers count every release of this pass.
        self._refusals.clear()
        head: Entry | None = None
        behind: list[Reason] = []
        for entry in self._entries:
            if entry.key in self._taken:
                continue
            reason: Reason | None = self._refusal(entry)
            if self._policy == BLOCK and not (reason and reason.permanent):
                if head:
                    reason = behind[entry.namespace == head.namespace]
                else:
                    head, name = entry, self._ledger.quotas[self.queue].name
                    named = BehindInLine(name, f"{head.kind} {head.name}", head.key.partition("/")[2])
                    behind = [BehindInLine(name, ""), named]
            if reason:
                decision.reasons[entry.key] = reason
            if self._policy == ROUND and not entry.parked:
                decision.parked.append(entry.key)

    def _refusal(self, entry: Entry) -> OverLimit | None:
        shape = tuple(entry.request.items())
        if not (found := self._refusals.get(shape)) and (found := self._ledger.refusal(self.queue, entry.request)):
            self._refusals[shape] = found
        return found
