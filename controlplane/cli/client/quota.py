"""`pumice quota`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import click
import msgspec

from controlplane.cli.client import naming, options
from controlplane.cli.client.answers import read
from controlplane.cli.client.rest import Api
from controlplane.cli.terminal import table
from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.names import MODEL_KEY, ROOT_QUEUE
from scheduler.manifests.quantity import to_amount, to_text

Quantities = dict[str, str]


class _Holder(msgspec.Struct, kw_only=True):
    allocated: Quantities
    gpus_by_model: dict[str, float]

    def held(self) -> Counter[str]:
        models = {
            MODEL_KEY + model: to_amount(MODEL_KEY + model, str(gpus))
            for model, gpus in self.gpus_by_model.items()
            if model
        }
        return Counter({name: to_amount(name, amount) for name, amount in self.allocated.items()} | models)


class _Job(_Holder, kw_only=True):
    queue: str


class _Queue(_Holder, kw_only=True):
    name: str
    namespace: str = ""
    tenant: str
    state: str
    parent: str
    parent_queue: str = ""
    capability: Quantities
    limit: Quantities
    effective_deserved: Quantities
    pending: Quantities
    user_capability: Quantities

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Row(msgspec.Struct):
    """Amounts are quantities. None is no limit, or not known."""

    queue: str
    state: str
    resource: str
    limit: str | None
    deserved: str | None
    held: str
    waiting: str | None
    your_limit: str | None
    you_hold: str


@click.command()
@naming.namespace("Only the queues that this namespace can use.")
@options.output
def quota(namespace: str | None, as_json: bool) -> None:
    """Show what your queues may hold, hold and wait for, and your own part of that.

    LIMIT is the most that a queue can get. Above DESERVED it borrows, and its jobs can be evicted.
    """
    api = options.connect()
    queues = read(api.listed("queues/")[0] + api.listed("namespace-queues/")[0], list[_Queue])
    by_key = {queue.key: queue for queue in queues}
    own: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in read(api.listed("jobs/", mine=True, finished="false")[0], list[_Job]):
        for queue in _upwards(job.queue, by_key):
            own[queue.key] += job.held()
    if namespace:
        tenant = _tenant_of(api, namespace)
        queues = [
            each for each in queues if each.namespace == namespace or (not each.namespace and each.tenant == tenant)
        ]
    queues.sort(key=lambda queue: [each.key for each in _upwards(queue.key, by_key)][::-1])
    rows = [row for queue in queues if queue.key != ROOT_QUEUE for row in _rows(queue, by_key, own[queue.key])]
    if as_json:
        options.show_json(msgspec.to_builtins(rows))
    elif rows:
        options.show(_lines(rows))
    else:
        options.note("You have no queue. Ask a team's owner for an invitation, or an admin for a quota.")


def _tenant_of(api: Api, namespace: str) -> str:
    for tenant in api.listed("tenants/", search=namespace)[0]:
        if namespace in tenant["namespaces"]:
            return str(tenant["name"])
    raise click.ClickException(f"No team that you can see has the namespace {namespace!r}.")


def _upwards(key: str, by_key: Mapping[str, _Queue]) -> Iterator[_Queue]:
    seen = set()
    while key in by_key and key not in seen:
        seen.add(key)
        yield (queue := by_key[key])
        key = queue.parent_queue or queue.parent


def _rows(queue: _Queue, by_key: Mapping[str, _Queue], own: Counter[str]) -> Iterator[Row]:
    """GPUs, their models, and whatever else somebody has set a limit on."""
    held, above = queue.held(), list(_upwards(queue.key, by_key))
    limited = {name for each in above for name in (*each.capability, *each.user_capability)}
    used = {name for name in (*+held, *queue.pending) if is_gpu(name) or name.startswith(MODEL_KEY)}
    names = limited | used or {name for name in queue.limit if is_gpu(name)} or {"cpu"}
    for name in sorted(names, key=lambda each: (not is_gpu(each), not each.startswith(MODEL_KEY), each)):
        own_limits = [each.user_capability[name] for each in above if name in each.user_capability]
        yield Row(
            queue=queue.key,
            state=queue.state,
            resource=name,
            limit=queue.limit.get(name, queue.capability.get(name)),
            deserved=queue.effective_deserved.get(name),
            held=to_text(name, held[name]),
            waiting=queue.pending.get(name, None if name.startswith(MODEL_KEY) else "0"),
            your_limit=min(own_limits, key=lambda each: to_amount(name, each), default=None),
            you_hold=to_text(name, own[name]),
        )


def _lines(rows: list[Row]) -> Iterator[str]:
    cells, last = [["QUEUE", "RESOURCE", "LIMIT", "DESERVED", "HELD", "WAITING", "YOUR-LIMIT", "YOU-HOLD"]], ""
    for row in rows:
        queue = row.queue + f" ({row.state})" * (row.state not in ("Open", ""))
        amounts = (row.limit, row.deserved, row.held, row.waiting, row.your_limit, row.you_hold)
        cells.append(
            [queue * (row.queue != last), row.resource.replace(MODEL_KEY, "  "), *(each or "-" for each in amounts)]
        )
        last = row.queue
    header, *lines = table(cells)
    yield click.style(header, bold=True)
    yield from lines
