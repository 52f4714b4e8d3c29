"""Which job a word on the command line means."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import click

from controlplane.cli.client.answers import Job, read
from controlplane.cli.client.credentials import current_login
from controlplane.cli.client.rest import Api, Json, Missing, route

_COMPLETIONS, _COMPLETION_S = 200, 2
_NAMESAKES = 50


class Name(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def route(self, *more: str) -> str:
        return route("jobs", *self, *more)


def as_written(job: str, namespace: str | None) -> Name:
    """Its namespace is "" if none was given."""
    *path, name = job.split("/")
    if len(path) > 1 or not all(each.strip(".") and each.isprintable() for each in (*path, name)):
        raise click.BadParameter("write NAME or NAMESPACE/NAME", param_hint="JOB")
    if path and namespace and path != [namespace]:
        raise click.UsageError(f"JOB names the namespace {path[0]}, and --namespace another.")
    return Name(path[0] if path else namespace or "", name)


def located(api: Api, written: Name) -> Name:
    """A bare name is the job of that name in `default`, or else the only one that the user can see."""
    if written.namespace:
        return written
    name = written.name
    # The server finds a LeaderWorkerSet's replicas by its name.
    found = {Name(job.namespace, name if name == job.served_as else job.name) for job in _known_as(api, written)}
    if not found:
        rows, _ = api.listed("past-jobs/", _NAMESAKES, name=name)
        found = {Name(job.namespace, job.name) for job in read(rows, list[Job])}
    if not found:
        raise Missing(f"There is no job named {name}. `pumice jobs --all` lists those that you can see.")
    if len(choices := sorted([each for each in found if each.namespace == "default"] or found)) > 1:
        raise click.ClickException(f"Several jobs are named {name}. Write one of: {', '.join(map(str, choices))}")
    return choices[0]


def _known_as(api: Api, written: Name) -> list[Job]:
    name = written.name
    search = name if name.startswith("podgroup-") else f"/{name}"
    # By name, so that `train` comes before a sweep of `train-1` and so on.
    rows, _ = api.listed("jobs/", _NAMESAKES, namespace=written.namespace, search=search, ordering="name")
    return [job for job in read(rows, list[Job]) if name in (job.name, job.title, job.served_as)]


def any_job(api: Api, name: Name) -> Json | None:
    """The job in the cluster, or the PodGroup that is listed under that name, or else the last past job."""
    if found := api.find(name.route()):
        return found
    if groups := _known_as(api, name):
        return api.find(Name(groups[0].namespace, groups[0].name).route())
    return _past_job(api, name)


def _past_job(api: Api, name: Name) -> Json | None:
    rows, _ = api.listed("past-jobs/", 1, namespace=name.namespace, name=name.name)
    return api.find(route("past-jobs", read(rows[0], Job).uid)) if rows else None


def _completing(
    words: Callable[[Api, Json, str], Iterable[str]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """A press of Tab neither hangs nor complains."""

    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            api = Api(current_login(context.params.get("server"), context.params.get("token")), _COMPLETION_S)
            return sorted({each for each in words(api, context.params, typed) if each.startswith(typed)})
        except click.ClickException:
            return []

    return complete


def _job_names(*paths: str) -> Callable[[Api, Json, str], Iterable[str]]:
    def names(api: Api, given: Json, typed: str) -> Iterable[str]:
        for path in paths:
            rows, _ = api.listed(path, _COMPLETIONS, namespace=given.get("namespace"), search=typed, mine=not typed)
            for job in read(rows, list[Job]):
                yield job.name if given.get("namespace") or (typed and job.name.startswith(typed)) else job.path

    return names


live_jobs = _completing(_job_names("jobs/"))
job = click.argument("job", shell_complete=_completing(_job_names("jobs/", "past-jobs/")))


def namespace(
    help: str = "The job's namespace, if its name alone does not tell.",
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def names(api: Api, given: Json, typed: str) -> Iterable[str]:
        return (name for tenant in api.listed("tenants/")[0] for name in tenant["namespaces"])

    return click.option("--namespace", "-n", shell_complete=_completing(names), help=help)
