"""Carries questions to a desk in another process, so that the engine never holds the interpreter that serves pages.

Each line is a pipe that both ends have from their fork. A question goes down it as JSON, and one reply comes back.
"""

import traceback
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

import msgspec
from django.db import InterfaceError, OperationalError, close_old_connections

from controlplane.answers.desk import Desk, Question
from controlplane.answers.questions import AnyQuestion
from controlplane.offline.answer import NoAnswer, NotYet
from scheduler.manifests.meta import ManifestError

T = TypeVar("T")

#: What askers tell apart, by name and the narrowest first. Anything else arrives as a RuntimeError.
_ERRORS: dict[str, type[Exception]] = {
    each.__name__: each for each in (NotYet, NoAnswer, OperationalError, InterfaceError)
}


class _Answered(msgspec.Struct, frozen=True, tag=True):
    answer: msgspec.Raw
    taken_at: float


class _Refused(msgspec.Struct, frozen=True, tag=True):
    """A ManifestError."""

    field: str
    problem: str


class _Failed(msgspec.Struct, frozen=True, tag=True):
    error: str
    message: str
    trace: str


_Reply = _Answered | _Refused | _Failed
_QUESTIONS: msgspec.json.Decoder[AnyQuestion] = msgspec.json.Decoder(AnyQuestion)
_REPLIES: msgspec.json.Decoder[_Reply] = msgspec.json.Decoder(_Reply)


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
            reply = _REPLIES.decode(line.recv_bytes())
        except (EOFError, OSError):
            raise NoAnswer("Pumice is restarting. Ask again in a few seconds.") from None
        finally:
            self._free.put(line)
        if isinstance(reply, _Refused):
            raise ManifestError(reply.field, reply.problem)
        if isinstance(reply, _Failed):
            error = _ERRORS.get(reply.error, RuntimeError)(reply.message)
            error.add_note(f"In the process that runs the engine:\n{reply.trace}")
            raise error
        return msgspec.json.decode(reply.answer, type=question.answer_type), reply.taken_at


def attend(line: Connection, desk: Desk) -> None:
    """Answers until the other end closes."""
    with suppress(EOFError, OSError), line:
        while True:
            line.send_bytes(msgspec.json.encode(_reply(line.recv_bytes(), desk)))


def _reply(request: bytes, desk: Desk) -> _Reply:
    close_old_connections()
    try:
        question: Question[Any] = _QUESTIONS.decode(request)
        answer, taken_at = desk.ask(question)
        return _Answered(msgspec.Raw(msgspec.json.encode(answer)), taken_at)
    except ManifestError as error:
        return _Refused(error.field, error.problem)
    except Exception as error:
        name = next((name for name, known in _ERRORS.items() if isinstance(error, known)), "")
        return _Failed(name, str(error), traceback.format_exc())
