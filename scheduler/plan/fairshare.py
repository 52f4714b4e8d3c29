"""The fairshare ledger: how much each namespace, and each user in it, has used of each queue, with the past fading."""

import math
from collections.abc import Iterable, Mapping

import msgspec

#: An idle account that has faded below this many resource-seconds is closed.
NEGLIGIBLE = 0.01
#: Stands for the one user that all unstamped work shares.
SHARED_USER = "(shared)"


class Account(msgspec.Struct, frozen=True):
    """Amounts are in whole units of the resource: GPUs, or CPUs."""

    queue: str
    namespace: str
    resource: str
    #: Decayed resource-seconds as of `at`, and what the namespace has been holding since.
    usage: float
    running: float
    at: float
    #: Empty for the namespace as a whole.
    user: str = ""

    def as_of(self, now: float, half_life: float) -> "Account":
        """Closed-form, so that it makes no difference how often this is done."""
        return msgspec.structs.replace(self, usage=self.usage_at(now, half_life), at=max(now, self.at))

    def usage_at(self, now: float, half_life: float) -> float:
        kept: float = 0.5 ** (max(0.0, now - self.at) / half_life)
        return self.usage * kept + self.running * half_life / math.log(2) * (1 - kept)


class FairshareLedger:
    def __init__(self) -> None:
        self._accounts: dict[tuple[str, str, str], Account] = {}
        self._running: dict[tuple[str, str, str, str], float] = {}
        #: What the last booking was worked out from, for whoever books.
        self.booked_as_of: object = None

    def __copy__(self) -> "FairshareLedger":
        twin = FairshareLedger()
        twin._accounts, twin._running = dict(self._accounts), self._running
        return twin

    def usage(self, queue: str, namespace: str, user: str, resource: str, now: float, half_life: float) -> float:
        account = self._accounts.get((queue, namespace, user))
        return account.usage_at(now, half_life) if account and account.resource == resource else 0.0

    def by_user(self, queue: str, now: float, half_life: float) -> dict[tuple[str, str], float]:
        """By namespace and user. "" is the user of unstamped work."""
        accounts = [each for each in self._accounts.values() if each.queue == queue]
        with_users = {each.namespace for each in accounts if each.user}
        return {
            (each.namespace, "" if each.user == SHARED_USER else each.user): each.usage_at(now, half_life)
            for each in accounts
            if each.user or each.namespace not in with_users
        }

    def book(self, running: Mapping[tuple[str, str, str, str], float], now: float, half_life: float) -> None:
        """From now on each queue, namespace and user holds this much of that resource, and the others none."""
        if running == self._running:
            return
        stopped = dict.fromkeys(self._running.keys() - running.keys(), 0.0)
        for (queue, namespace, user, resource), amount in (*stopped.items(), *running.items()):
            if self._running.get((queue, namespace, user, resource)) != amount:
                usage = self.usage(queue, namespace, user, resource, now, half_life)
                self._accounts[queue, namespace, user] = Account(queue, namespace, resource, usage, amount, now, user)
        self._running = dict(running)

    def accounts(self, now: float, half_life: float) -> list[Account]:
        """Closes those that have faded."""
        current = {key: each.as_of(now, half_life) for key, each in sorted(self._accounts.items())}
        self._accounts = {key: each for key, each in current.items() if each.running or each.usage >= NEGLIGIBLE}
        return list(self._accounts.values())

    def restore(self, saved: Iterable[Account], since: float, now: float, half_life: float) -> None:
        """Adds accounts that were saved before this ledger began, at `since`.

        What a namespace held both then and now is taken to have run in between.
        """
        for old in saved:
            key = old.queue, old.namespace, old.user
            current = self._accounts.get(key, msgspec.structs.replace(old, usage=0.0, running=0.0, at=now)).as_of(
                now, half_life
            )
            if current.resource == old.resource:
                bridged = msgspec.structs.replace(old, running=min(old.running, current.running)).as_of(
                    since, half_life
                )
                past = msgspec.structs.replace(bridged, running=0.0).as_of(now, half_life).usage
                self._accounts[key] = msgspec.structs.replace(current, usage=current.usage + past)
