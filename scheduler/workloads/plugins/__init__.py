"""The plugins that a Job may name: what they add to its pods, the objects that they need, and what they refuse."""

from collections.abc import Iterator, Mapping

from scheduler.manifests.dns import is_dns_label
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta
from scheduler.manifests.volcano.batch import Job, JobSpec, TaskSpec
from scheduler.workloads.draft import PodDraft
from scheduler.workloads.plugins.base import JobObject, JobPlugin
from scheduler.workloads.plugins.env import Env
from scheduler.workloads.plugins.hcclrank import HcclRank
from scheduler.workloads.plugins.hosts import template_name
from scheduler.workloads.plugins.mpi import Mpi
from scheduler.workloads.plugins.pytorch import Pytorch
from scheduler.workloads.plugins.ray import Ray
from scheduler.workloads.plugins.ssh import Ssh
from scheduler.workloads.plugins.svc import Svc
from scheduler.workloads.plugins.tensorflow import Tensorflow
from scheduler.workloads.templates import DNS_LABEL_RULE
from scheduler.workloads.volumes import mount_volumes

#: In the order in which they change a pod: `hcclrank` reads the `RANK` that `pytorch` sets.
_IN_ORDER: tuple[type[JobPlugin], ...] = (Env, Svc, Ssh, Pytorch, Mpi, Tensorflow, Ray, HcclRank)
PLUGINS = {plugin.name: plugin for plugin in _IN_ORDER}


def with_implied_plugins(plugins: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {**{implied: [] for name in plugins if name in PLUGINS for implied in PLUGINS[name].implies}, **plugins}


def apply_plugins(job: Job, task: TaskSpec, index: int, pod: Json) -> Json:
    """The pod with the Job's volumes and plugins. It shares what is unchanged with `pod`. Raises ManifestError."""
    draft = PodDraft(pod)
    mount_volumes(job, draft)
    for plugin in _plugins_of(job):
        plugin.change_pod(draft, task, index)
    return draft.manifest


def plugin_objects(job: Job) -> list[JobObject]:
    """What the plugins of a valid Job need beside its pods."""
    return [wanted for plugin in _plugins_of(job) for wanted in plugin.objects()]


def plugins_in_status(job: Job) -> list[str]:
    return [name for name, plugin in PLUGINS.items() if plugin.in_status and name in job.spec.plugins]


def plugin_problems(spec: JobSpec, job_name: str = "") -> Iterator[ManifestError]:
    """Pass the Job's name if it has one: it is in every host, so sizes are too low without it."""
    job = Job(metadata=ObjectMeta(name=job_name), spec=spec)
    for name, arguments in spec.plugins.items():
        if name not in PLUGINS:
            problem = f"there is no such plugin; use one of {', '.join(PLUGINS)}"
            yield ManifestError(f"spec.plugins.{name[:64]}", problem)
            continue
        try:
            yield from PLUGINS[name](job, arguments).problems()
        except ManifestError as error:
            yield error
    if spec.plugins:
        yield from _host_problems(spec)


def _plugins_of(job: Job) -> list[JobPlugin]:
    named = job.spec.plugins
    return [plugin(job, named[name]) for name, plugin in PLUGINS.items() if name in named]


def _host_problems(spec: JobSpec) -> Iterator[ManifestError]:
    """These names go into other tasks' commands and files, before the API server has seen a pod that has them."""
    for position, task in enumerate(spec.tasks):
        for key in ("hostname", "subdomain"):
            if (name := template_name(task, key)) and not is_dns_label(name):
                field = f"spec.tasks[{position}].template.spec.{key}"
                yield ManifestError(field, f"{name[:64]!r} is not a {key}; {DNS_LABEL_RULE}")
