"""The controller config's `jobQueueing`, checked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import msgspec

from scheduler.job_queueing.built_in import BUILT_IN
from scheduler.job_queueing.job_kinds import PodSet, QueuedKind, dig, pod_set
from scheduler.manifests.codec import convert
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import Json, ManifestError

LONGEST_RETRY_DELAY_S = 600.0

_PATH = re.compile(r"spec(\.[\w-]+){1,16}", re.ASCII)


class _Strict(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class _PodSet(_Strict, frozen=True):
    template: str
    count: str | int = 1


class _Kind(_Strict, frozen=True):
    api_version: str
    kind: str
    pod_sets: Annotated[list[_PodSet], msgspec.Meta(min_length=1)]
    suspend: str = ""
    #: Without it, a job runs from its release and so never times out.
    running: str | bool = True
    succeeded: str | bool = False
    failed: str | bool = False


class _Settings(_Strict, frozen=True):
    oversell_rate: Annotated[float, msgspec.Meta(ge=1, le=1000)] = 1.0
    start_timeout: str | int = "5m"
    retry_delay: str | int = "30s"
    kinds: list[_Kind] = []


@dataclass(frozen=True, slots=True)
class QueueingConfig:
    oversell_rate: float = 1.0
    #: 0 is never.
    start_timeout: float = 300.0
    retry_delay: float = 30.0
    kinds: tuple[QueuedKind, ...] = BUILT_IN

    def delay_after(self, attempts: int) -> float:
        doubled = self.retry_delay * 2.0 ** min(attempts - 1, 40)
        return min(doubled, max(LONGEST_RETRY_DELAY_S, self.retry_delay))


def parse_queueing(document: Json, field: str = "jobQueueing") -> QueueingConfig:
    """An entry for a built-in kind replaces it. Raises ManifestError."""
    given = convert(document, _Settings, field)
    kinds: dict[str, QueuedKind] = {}
    for position, entry in enumerate(given.kinds):
        at, prefix = f"{field}.kinds[{position}]", entry.kind.lower()
        kind = _job_kind(entry, at)
        clash = next((each for each in BUILT_IN if each.name.lower() == prefix and each.group != kind.group), None)
        if clash := kinds.get(prefix, clash):
            raise ManifestError(f"{at}.kind", f"its units would have the names of {clash.api_version} {clash.name}'s")
        kinds[prefix] = kind
    return QueueingConfig(
        given.oversell_rate,
        _seconds(given.start_timeout, f"{field}.startTimeout"),
        _seconds(given.retry_delay, f"{field}.retryDelay"),
        (*kinds.values(), *(each for each in BUILT_IN if each.name.lower() not in kinds)),
    )


def _seconds(given: str | int, field: str) -> float:
    try:
        return parse_duration(str(given))
    except ValueError as error:
        raise ManifestError(field, str(error)) from None


def _job_kind(entry: _Kind, at: str) -> QueuedKind:
    from scheduler.job_queueing.expressions import JobExpression

    if not re.fullmatch(r"[a-z0-9.-]+/[a-z0-9]+", entry.api_version):
        raise ManifestError(f"{at}.apiVersion", "write it like example.com/v1")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,62}", entry.kind):
        raise ManifestError(f"{at}.kind", "write it as in the job's manifest, like RayJob")
    paths = {f"podSets[{position}].template": each.template for position, each in enumerate(entry.pod_sets)}
    for name, path in (paths | ({"suspend": entry.suspend} if entry.suspend else {})).items():
        if not _PATH.fullmatch(path):
            raise ManifestError(f"{at}.{name}", f"{path[:64]!r} is not a field path below spec, such as spec.template")

    def compiled(text: str | int, name: str) -> JobExpression:
        return JobExpression(text if isinstance(text, str) else str(text).lower(), f"{at}.{name}")

    counts = [compiled(each.count, f"podSets[{position}].count") for position, each in enumerate(entry.pod_sets)]

    def pod_sets(job: Json) -> Iterator[PodSet]:
        for count, path in zip(counts, paths.values(), strict=True):
            if pods := count.count(job):
                yield pod_set(pods, dig(job, path), path)

    running, succeeded, failed = (compiled(getattr(entry, name), name) for name in ("running", "succeeded", "failed"))
    return QueuedKind(entry.api_version, entry.kind, entry.suspend, pod_sets, running.test, succeeded.test, failed.test)
