"""A container's output in bounded pieces, each of which says where the next begins."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from controlplane.cluster.port import Cluster, LogPart

MOST_BYTES = 2**20
_EPOCH, _MICROSECOND, _SECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1), 10**6
_SKIPPED = "[More was written in this second than can be read at once. The rest of it is left out.]\n"


class LogPiece(NamedTuple):
    text: str
    #: When its last line was written, in Unix microseconds.
    cursor: int
    #: Whether more follows at once.
    is_cut: bool


def read_log(
    cluster: Cluster,
    namespace: str,
    pod: str,
    container: str,
    *,
    tail: int | None = None,
    after: int = 0,
    previous: bool = False,
    most_bytes: int = MOST_BYTES,
) -> LogPiece:
    """The lines after that cursor, or else the last `tail`. Raises ClusterError."""
    part = LogPart(container, most_bytes, None if after else tail, after // _SECOND if after else None, previous)
    written = cluster.log(namespace, pod, part)
    is_cut = len(written) >= most_bytes
    lines = written.decode(errors="replace").removesuffix("\n").split("\n") if written else []
    if is_cut and len(lines) > 1:
        lines.pop()
    new = [(at, text) for at, text in map(_unstamped, lines) if at > after or not after]
    if is_cut and not new:
        # The cluster can only be asked from a whole second on, so asking again would give the same lines.
        return LogPiece(_SKIPPED, (after // _SECOND + 1) * _SECOND, True)
    return LogPiece("".join(f"{text}\n" for _, text in new), max([after, *(at for at, _ in new)]), is_cut)


def _unstamped(line: str) -> tuple[int, str]:
    """A kubelet's own remark, as that the log is gone, has no time."""
    stamp, _, text = line.partition(" ")
    with suppress(ValueError, TypeError):
        return (datetime.fromisoformat(stamp) - _EPOCH) // _MICROSECOND, text
    return 0, line
