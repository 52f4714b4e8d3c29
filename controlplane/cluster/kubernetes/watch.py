"""A watch: one long answer with an event on each line."""

import threading
from collections.abc import Iterator
from typing import Literal

import msgspec

from controlplane.cluster.kubernetes.transport import Transport, error_from
from controlplane.cluster.port import Unavailable, WatchEvent


class _EventLine(msgspec.Struct, gc=False):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


_LINES = msgspec.json.Decoder(_EventLine)


class KubernetesWatch:
    def __init__(self, transport: Transport, path: str, timeout: float) -> None:
        self._transport = transport
        self._link = transport.stream(path, timeout)
        self._lock = threading.Lock()
        self._reading = self._closed = False

    def __iter__(self) -> Iterator[WatchEvent]:
        with self._lock:
            if self._closed or self._reading:
                return
            self._reading = True
        try:
            yield from self._events()
        except TimeoutError:
            return  # the caller watches again, and learns then if the server has gone
        except OSError as error:
            if not self._closed:
                raise self._transport.unreachable(error) from None
        except msgspec.MsgspecError as error:
            raise Unavailable(0, f"The API server sent a broken watch event: {error}") from None
        finally:
            with self._lock:
                self._reading, self._closed = False, True
                self._link.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._reading:
                self._link.interrupt()
            else:
                self._link.close()

    def _events(self) -> Iterator[WatchEvent]:
        unfinished = b""
        for piece in self._link.body():
            lines, _, unfinished = (unfinished + piece).rpartition(b"\n")
            for line in _LINES.decode_lines(lines):
                if line.type == "ERROR":
                    raise error_from(line.object)
                yield WatchEvent(line.type, line.object)
