"""The search box of every page: finds jobs, queues, nodes, domains and tenants among those that the user may see."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Case, Model, Q, QuerySet, When
from django.urls import reverse

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import ENDED_STATES, HyperNode, Job, Node, Queue, as_gpus
from controlplane.db.tenants.models import Tenant
from controlplane.selectors.hardware.nodes import list_nodes
from controlplane.selectors.hardware.topology import list_hypernodes, tier_label
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.tenants import list_tenants
from controlplane.selectors.workloads.jobs import list_jobs
from dashboard.templatetags.pumice import job_url

M = TypeVar("M", bound=Model)


@dataclass(frozen=True, slots=True)
class Hit:
    name: str
    url: str
    note: str
    state: str = ""


@dataclass(frozen=True, slots=True)
class Found:
    """The best hits of one kind."""

    title: str
    icon: str
    hits: list[Hit]
    #: Whether there are more, and the page that lists them, if there is one.
    more: bool
    list_url: str


def search(actor: User, text: str, *, most: int) -> list[Found]:
    """Up to `most` of each kind. Whole names come first, then names that start with `text`, and live jobs."""

    def found(title: str, icon: str, rows: QuerySet[M], hit: Callable[[M], Hit], page: str = "") -> Found:
        best = list(rows[: most + 1])
        list_url = page and reverse(page, query={"q": text})
        return Found(title, icon, [hit(row) for row in best[:most]], len(best) > most, list_url)

    namespace, _, name = text.rpartition("/")
    rank = Case(When(name__iexact=name, then=0), When(name__istartswith=name, then=1), default=2)
    jobs = list_jobs(actor=actor, search=text).alias(ended=Q(state__in=ENDED_STATES))
    queues = list_queues(actor=actor, namespace=namespace.lower(), search=name)
    domains = list_hypernodes(actor=actor, search=text, set_aside=False).defer("nodes")
    kinds = (
        found("Tenants", "users", list_tenants(actor=actor, search=text).order_by(rank, "name"), _tenant, "tenants"),
        found("Queues", "list-tree", queues.order_by(rank, "key"), _queue),
        found("Jobs", "layers", jobs.order_by(rank, "ended", "-created_at", "key"), _job, "jobs"),
        found("Domains", "network", domains.order_by(rank, "name"), _domain),
        found("Nodes", "server", list_nodes(actor=actor, search=text).order_by(rank, "name"), _node, "nodes"),
    )
    return [each for each in kinds if each.hits]


def _tenant(tenant: Tenant) -> Hit:
    return Hit(tenant.title, reverse("tenant", args=[tenant.name]), ", ".join(map(str, tenant.namespaces.all())))


def _queue(queue: Queue) -> Hit:
    return Hit(queue.key, reverse("queues", fragment=f"queue-{queue.key}"), queue.parent and f"in {queue.parent}")


def _job(job: Job) -> Hit:
    return Hit(job.title, job_url(job), job.namespace, job.state)


def _domain(domain: HyperNode) -> Hit:
    return Hit(domain.name, reverse("topology", query={"at": domain.name}), tier_label(domain.tier, domain.tier_name))


def _node(node: Node) -> Hit:
    note = f"{as_gpus(node.thousandths_free)} of {as_gpus(node.thousandths)} GPUs free" if node.gpus else "no GPUs"
    note += f", {node.gpus_lost} lost" * bool(node.gpus_lost)
    return Hit(node.name, reverse("topology", query={"q": node.name}), note, node.state)
