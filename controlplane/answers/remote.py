"""Carries questions to a desk in another process, so that the engine never holds the interpreter that serves pages.

Each line is a pipe that both ends have from their fork. A question goes down it as JSON, and one reply comes back.
"""

import gc
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

import msgspec
from django.db import close_old_connections

from controlplane.answers.ahead import work_ahead
from controlplane.answers.desk import Desk
from controlplane.answers.question import Question
from controlplane.answers.questions import AnyQuestion
from controlplane.answers.replies import answered, failed, read_reply
from controlplane.offline.answer import NoAnswer

T = TypeVar("T")

#: Where processors are short, binds and pages come before explanations.
NICENESS = 5
#: Most requests and trials make fewer, and free them without a collection.
YOUNG_OBJECTS = 50_000
_QUESTIONS: msgspec.json.Decoder[AnyQuestion] = msgspec.json.Decoder(AnyQuestion)


class Lines:
    """The asking ends. A question takes one to itself."""

    def __init__(self, lines: Iterable[Connection]) -> None:
        self._free: SimpleQueue[Connection] = SimpleQueue()
        for line in lines:
            self._free.put(line)

    def ask(self, question: Question[T]) -> tuple[T, float]:
        """As `Desk.ask`."""
        request, line = msgspec.json.encode(question), self._free.get()
        try:
            line.send_bytes(request)
            reply = line.recv_bytes()
        except (EOFError, OSError):
            raise NoAnswer("Pumice is restarting. Ask again in a few seconds.") from None
        finally:
            self._free.put(line)
        return read_reply(reply, question)


def serve(lines: Iterable[Connection], stopping: threading.Event) -> list[threading.Thread]:
    """Makes this the process that answers. Each of the threads ends with its line."""
    os.nice(NICENESS)
    gc.set_threshold(YOUNG_OBJECTS)
    desk = Desk(forks=True)
    threading.Thread(target=work_ahead, args=(desk, stopping), name="ahead", daemon=True).start()
    attendants = [threading.Thread(target=attend, args=(each, desk), name="desk", daemon=True) for each in lines]
    for each in attendants:
        each.start()
    return attendants


def attend(line: Connection, desk: Desk) -> None:
    """Answers until the other end closes."""
    with suppress(EOFError, OSError), line:
        while True:
            line.send_bytes(_reply(line.recv_bytes(), desk))


def _reply(request: bytes, desk: Desk) -> bytes:
    close_old_connections()
    try:
        question: Question[Any] = _QUESTIONS.decode(request)
        return answered(*desk.ask(question))
    except Exception as error:
        return failed(error)
