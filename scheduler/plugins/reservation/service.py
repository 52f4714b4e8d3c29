"""Which users are being served. Their waits count only from their last start, or a sweep would shut colleagues out."""

from collections import Counter

from scheduler.framework.journal import Move
from scheduler.framework.session import Session
from scheduler.manifests.gpus import measure
from scheduler.plugins.shares.fairshare import FairshareSettings
from scheduler.state.jobs import Job
from scheduler.times.runs import RunBook

#: A user with this much of a queue's recent usage has had it alone.
NEARLY_ALL = 0.9

#: A queue, a namespace and a user.
_User = tuple[str, str, str]


class Service:
    """For one session."""

    def __init__(self, session: Session) -> None:
        self._session, self._state = session, session.state
        self._users: dict[str, int] = {}
        self._heaviest: dict[str, _User | None] = {}
        #: By user: how long the journal was when that was asked, and the answer.
        self._answers: dict[_User, tuple[int, float]] = {}
        self._read = 0
        self._starters: set[_User] = set()
        #: The GPUs of the owners that have started, by user and by queue.
        self._moved_in: Counter[_User | str] = Counter()

    def last_served(self, job: Job) -> float:
        """0 unless its user has more than an equal part of the queue's GPUs, or has had the queue alone."""
        user, now = _user_of(job), self._session.now
        as_of, at = self._answers.get(user, (-1, 0.0))
        if as_of != len(self._session.journal.entries):
            self._read_journal()
            if at or self._has_more_than_its_part(user) or user == self._sole_user_of(job.queue):
                at = now if user in self._starters else at or self._state.book(RunBook).last_start(user[1:], now)
            self._answers[user] = self._read, at
        return at

    def _read_journal(self) -> None:
        """An owner's start does not count yet. Its user's next job may follow it while the nodes are clear."""
        entries = self._session.journal.entries
        for move in entries[self._read :]:
            if isinstance(move, Move) and (task := move.tasks[0]).fresh:
                job = self._state.jobs[task.job]
                if job.key in self._state.kept:
                    gpus = sum(each.holding.thousandths for each in move.tasks)
                    self._moved_in.update({_user_of(job): gpus, job.queue: gpus})
                else:
                    self._starters.add(_user_of(job))
        self._read = len(entries)

    def _has_more_than_its_part(self, user: _User) -> bool:
        held = measure(self._state.charges.of_user(*user).allocated) - self._moved_in[user]
        total = measure(self._state.queues.own(queue := user[0]).allocated) - self._moved_in[queue]
        return held > 0 and held * self._users_of(queue) > total

    def _users_of(self, queue: str) -> int:
        """Those who run or wait there."""
        if queue not in self._users:
            charges = self._state.charges
            self._users[queue] = sum(
                len(charges.by_user.get((queue, namespace), ())) + bool(charges.of_user(queue, namespace, ""))
                for namespace in charges.by_namespace.get(queue, ())
            )
        return self._users[queue]

    def _sole_user_of(self, queue: str) -> _User | None:
        """By fairshare's ledger, once somebody else waits. It finds a sweep whose jobs run one at a time."""
        if queue not in self._heaviest:
            setup, self._heaviest[queue] = self._session.config.setup_of("fairshare"), None
            if setup and isinstance(setup.settings, FairshareSettings) and self._users_of(queue) > 1:
                used = self._state.ledger.by_user(queue, self._session.now, setup.settings.half_life)
                if used and used[most := max(used, key=used.__getitem__)] > NEARLY_ALL * sum(used.values()):
                    self._heaviest[queue] = queue, *most
        return self._heaviest[queue]


def _user_of(job: Job) -> _User:
    return job.queue, job.namespace, job.user
