"""The faults. A seed fixes their order; how they fall among the jobs is up to the machine."""

import os
import signal
import time
from collections import Counter

from tests.e2e.soak.proxy import Reply
from tests.e2e.soak.site import WORKERS
from tests.support.waiting import eventually

#: From an API server that has just started, and from a gateway whose backend is away.
NO_ANSWERS = (
    Reply(403, "watch", times=30),
    Reply(403, "read", times=6),
    Reply(403, "write", times=6),
    Reply(404, "watch", times=30, foreign=True),
    Reply(404, "read", times=6, foreign=True),
    Reply(404, "write", times=6, foreign=True),
)
REPLIES = (
    *NO_ANSWERS,
    Reply(409, "write"),
    Reply(409, "write", times=4),
    Reply(409, "write", "/binding"),
    Reply(409, "write", "/nodes"),
    Reply(429, "write", times=6),
    Reply(429, "read", times=2),
    Reply(500, "write", times=6),
    Reply(500, "write", "/binding", times=12),
    Reply(500, "write", "/leases", times=3),
    Reply(500, "write", applied=True, times=3),
    Reply(500, "write", "/binding", applied=True, times=6),
    Reply(500, "write", "/pods", applied=True, times=3),
    Reply(500, "write", "/queues/lab", applied=True),
    Reply(0, "write", applied=True, times=3),
    Reply(410, "watch", "/pods", times=2),
    Reply(410, "watch", "/podgroups", times=2),
    Reply(410, "watch", times=10),
    Reply(500, "watch", "/pods", times=8),
)
#: A process dies after every few spoiled replies, while they are still armed.
REPLIES_PER_KILL = 3
PAUSE_S = 0.5


class Chaos:
    def __init__(self, site, random):
        self.kills = Counter()
        self._site, self._random = site, random
        self._replies, self._victims = [], []

    @property
    def count(self):
        return self.kills.total() + self._site.faults.delivered.total()

    def strike(self, victim=None):
        """Spoils a few replies, then kills a process and starts it again."""
        for _ in range(REPLIES_PER_KILL):
            self.spoil(self._draw(self._replies, REPLIES))
        victims = ("leader", "worker", "nap", "silence", "api", "beat", *("redis", "postgres") * 3)
        victim = victim or self._draw(self._victims, victims)
        if victim == "api":
            with self._site.api.killed():
                self.kills["kill of the API server"] += 1
        elif victim == "silence":
            self.silence()
        elif victim == "nap":
            leader = self._site.leader()
            self.pause(leader)
            time.sleep(self._random.uniform(2, 10))
            self.wake(leader)
        else:
            name = self._site.leader() if victim == "leader" else victim
            name = self._random.choice(WORKERS) if victim == "worker" else name
            self.kill(name)
            time.sleep(self._random.uniform(0, 2))
            self._site.start(name)

    def spoil(self, reply):
        faults = self._site.faults
        before = faults.delivered[str(reply)]
        faults.arm(reply)
        if reply.target == "watch":
            for door in self._site.doors.values():
                door.end_watches(reply.path)
        deadline = time.monotonic() + PAUSE_S
        eventually(lambda: faults.delivered[str(reply)] > before or time.monotonic() > deadline)
        time.sleep(PAUSE_S / 2)

    def silence(self):
        """The workers' open connections carry nothing more, as when a balancer goes without a reset. New ones work."""
        for name in WORKERS:
            self._site.doors[name].silence()
        self.kills["silence of open connections"] += 1

    def kill(self, name):
        # PostgreSQL's backends would outlive a SIGKILL. This ends them all at once, and the next start recovers.
        self._site.processes[name].stop(signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
        self.kills[f"kill of {'a worker' if name in WORKERS else name}"] += 1

    def pause(self, name):
        os.kill(self._site.processes[name].pid, signal.SIGSTOP)
        self.kills["pause of the leader"] += 1

    def wake(self, name):
        os.kill(self._site.processes[name].pid, signal.SIGCONT)

    def _draw(self, deck, cards):
        """Each comes once before any comes again."""
        if not deck:
            deck += self._random.sample(cards, len(cards))
        return deck.pop()
