"""Who is charged to which queue."""

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.state.jobs import Job
from scheduler.state.queues.tree import QueueTree, Usage


class Charges:
    def __init__(self, tree: QueueTree) -> None:
        self._tree = tree
        #: By queue, the jobs that have bound or pipelined pods, or hold quota for some.
        self.holders: dict[str, dict[str, Job]] = {}
        #: By queue, a number that is new whenever anything has happened to one of those, on trial too.
        self.changes: dict[str, int] = {}
        self._recharges = 0
        #: By queue, the jobs that are admitted and have yet to start.
        self.starting: dict[str, dict[str, Job]] = {}
        #: The operators' gangs that have their first pods on nodes, and have yet to place the rest.
        self.stepping: dict[str, Job] = {}
        #: By queue and namespace, the sum of the jobs' usage.
        self.by_namespace: dict[str, dict[str, Usage]] = {}
        #: The same by queue and namespace, then by user, of the jobs that name one.
        self.by_user: dict[tuple[str, str], dict[str, Usage]] = {}
        #: Rises whenever what some job holds changes, on trial too.
        self.reallocations = 0
        # By namespace: what other schedulers' GPU pods hold, and the tenant's queue that is charged for them.
        self._foreign: dict[str, Amounts] = {}
        self._foreign_queues: dict[str, str] = {}
        # By queue and namespace, the queue that pays instead.
        self._payers: dict[tuple[str, str], str] = {}

    def recharge(self, job: Job) -> None:
        queue, usage, user = charge = job.queue, job.usage(), job.user
        old_queue, old, old_user = job.charged
        self._recharges += 1
        if (jobs := self.starting.get(old_queue)) and jobs.pop(job.key, None) and not jobs:
            del self.starting[old_queue]
        if job.phase == "Inqueue" and job.group and not job.has_minimum:
            self.starting.setdefault(queue, {})[job.key] = job
        if usage.allocated and job.may_start_in_steps and (usage.inqueue or not job.has_minimum):
            self.stepping[job.key] = job
        elif self.stepping:
            self.stepping.pop(job.key, None)
        if old.allocated or old.inqueue:
            del self.holders[old_queue][job.key]
            self.changes[old_queue] = self._recharges
        if queue == old_queue and user == old_user and old and usage:
            self._charge(job, queue, usage.since(old), user, 1)
        else:
            self._charge(job, old_queue, old, old_user, -1)
            self._charge(job, queue, usage, user, 1)
        if usage.allocated or usage.inqueue:
            self.holders.setdefault(queue, {})[job.key] = job
            self.changes[queue] = self._recharges
        job.charged = charge

    def of_user(self, queue: str, namespace: str, user: str) -> Usage:
        users = self.by_user.get((queue, namespace), {})
        if user:
            return users.get(user) or Usage()
        rest = Usage()
        rest.add(self.by_namespace.get(queue, {}).get(namespace) or Usage())
        for usage in users.values():
            rest.add(usage, -1)
        return rest

    def count_foreign(self, namespace: str, amounts: Amounts, sign: int) -> None:
        add_to(self._foreign.setdefault(namespace, {}), amounts, sign)
        if not self._foreign[namespace]:
            del self._foreign[namespace]
        if queue := self._foreign_queues.get(namespace):
            self._tree.charge(queue, Usage(allocated=amounts), sign)

    def follow_queues(self) -> None:
        """After any queue has changed."""
        old_payers, self._payers = self._payers, {}
        for queue, accounts in self.by_namespace.items() if old_payers or self._tree.tenancy.default_queues else ():
            for namespace, usage in accounts.items():
                if (was := old_payers.get((queue, namespace), queue)) != (payer := self._payer(queue, namespace)):
                    self._pay(was, queue, usage, -1)
                    self._pay(payer, queue, usage, 1)
        old, new = self._foreign_queues, self._tree.tenancy.default_queues
        for namespace, amounts in self._foreign.items():
            for queues, sign in ((old, -1), (new, 1)):
                if namespace in queues:
                    self._tree.charge(queues[namespace], Usage(allocated=amounts), sign)
        self._foreign_queues = new

    def _payer(self, queue: str, namespace: str) -> str:
        """A tenant pays from its default queue for pods whose group or queue is missing, or is not its to use."""
        tree = self._tree
        if namespace not in tree.tenancy.default_queues:
            return queue
        if (queue, namespace) not in self._payers:
            is_own = queue in tree.records and tree.tenancy.may_use(namespace, tree.path(queue))
            self._payers[queue, namespace] = queue if is_own else tree.tenancy.default_queues[namespace]
        return self._payers[queue, namespace]

    def _pay(self, payer: str, queue: str, usage: Usage, sign: int) -> None:
        self._tree.charge(payer, usage if payer == queue else Usage(allocated=usage.allocated), sign)

    def _charge(self, job: Job, queue: str, usage: Usage, user: str, sign: int) -> None:
        if not usage:
            return
        self.reallocations += bool(usage.allocated)
        if user:
            users = self.by_user.setdefault((queue, job.namespace), {})
            users.setdefault(user, Usage()).add(usage, sign)
            if not users[user]:
                del users[user]
            if not users:
                del self.by_user[queue, job.namespace]
        self._pay(self._payer(queue, job.namespace), queue, usage, sign)
        accounts = self.by_namespace.setdefault(queue, {})
        if (account := accounts.get(job.namespace)) is None:
            account = accounts[job.namespace] = Usage()
        account.add(usage, sign)
        if not (account.allocated or account):
            del accounts[job.namespace]
            self._payers.pop((queue, job.namespace), None)
        if not accounts:
            del self.by_namespace[queue]
            self.holders.pop(queue, None)
            self.changes.pop(queue, None)
