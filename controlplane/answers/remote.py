"""Carries questions to a desk in another process, so that the engine never holds the interpreter that serves pages.

Each line is a pipe that both ends have from their fork. Nothing else can write to it, so pickles are safe on it.
"""

import copyreg
import traceback
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle
from django.db import close_old_connections

from controlplane.answers.desk import Desk, Papers
from controlplane.offline.answer import NoAnswer
from scheduler.manifests.meta import ManifestError

# An exception is otherwise made again from its message alone.
copyreg.pickle(ManifestError, lambda error: (ManifestError, (error.field, error.problem)))


class Lines:
    """The asking ends. A question takes one to itself."""

    def __init__(self, lines: Iterable[Connection]) -> None:
        self._free: SimpleQueue[Connection] = SimpleQueue()
        for line in lines:
            self._free.put(line)

    def ask(self, question: Hashable, answer: Callable[[Papers], Any]) -> tuple[Any, float]:
        """As `Desk.ask`."""
        request, line = cloudpickle.dumps((question, answer)), self._free.get()
        try:
            line.send_bytes(request)
            reply = line.recv()
        except (EOFError, OSError):
            raise NoAnswer("Pumice is restarting. Ask again in a few seconds.") from None
        finally:
            self._free.put(line)
        if isinstance(reply, Exception):
            raise reply
        found, taken_at = reply
        return found, taken_at


def attend(line: Connection, desk: Desk) -> None:
    """Answers until the other end closes."""
    with suppress(EOFError, OSError), line:
        while True:
            line.send_bytes(_reply(line.recv_bytes(), desk))


def _reply(request: bytes, desk: Desk) -> bytes:
    close_old_connections()
    try:
        return bytes(cloudpickle.dumps(desk.ask(*cloudpickle.loads(request))))
    except Exception as error:
        error.add_note(f"In the process that runs the engine:\n{traceback.format_exc()}")
        try:
            return bytes(cloudpickle.dumps(error))
        except Exception:
            return bytes(cloudpickle.dumps(RuntimeError(traceback.format_exc())))
