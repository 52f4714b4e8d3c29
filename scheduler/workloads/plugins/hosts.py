"""The names by which a Job's pods reach each other."""

from scheduler.manifests.volcano.batch import Job, TaskSpec


def template_name(task: TaskSpec, key: str) -> str:
    """The template's own `hostname` or `subdomain`, or ""."""
    spec = task.template.get("spec")
    return str(spec.get(key) or "") if isinstance(spec, dict) else ""


def hostname(job: Job, task: TaskSpec, index: int) -> str:
    return template_name(task, "hostname") or f"{job.metadata.name}-{task.name}-{index}"


def subdomain(job: Job, task: TaskSpec) -> str:
    return template_name(task, "subdomain") or job.metadata.name


def host(job: Job, task: TaskSpec, index: int) -> str:
    return f"{hostname(job, task, index)}.{subdomain(job, task)}"


def host_count(task: TaskSpec) -> int:
    """Pods that share their template's hostname are one host."""
    return min(task.replicas, 1) if template_name(task, "hostname") else task.replicas


def hosts(job: Job, task: TaskSpec) -> list[str]:
    return [host(job, task, index) for index in range(host_count(task))]


def hostnames_length(job: Job, task: TaskSpec, count: int) -> int:
    """The characters in the first `count` hostnames, found without listing them."""
    length = count * len(hostname(job, task, 0))
    if template_name(task, "hostname"):
        return length
    return length + sum(max(0, count - int(10**digits)) for digits in range(1, len(str(count))))


def hosts_length(job: Job, task: TaskSpec, count: int) -> int:
    """The characters in the first `count` hosts, with one separator between each two."""
    return max(0, hostnames_length(job, task, count) + count * (len(subdomain(job, task)) + 2) - 1)
