"""An answer, or the error in its place, as it crosses between processes."""

import traceback
from typing import TypeVar

import msgspec
from django.db import InterfaceError, OperationalError

from controlplane.answers.question import Question
from controlplane.offline.answer import NoAnswer, NotYet
from scheduler.manifests.meta import ManifestError

T = TypeVar("T")

#: What askers tell apart, by name and the narrowest first. Anything else arrives as a RuntimeError.
_ERRORS: dict[str, type[Exception]] = {
    each.__name__: each for each in (NotYet, NoAnswer, OperationalError, InterfaceError)
}


class _Answered(msgspec.Struct, frozen=True, tag=True):
    answer: msgspec.Raw
    time: float


class _Refused(msgspec.Struct, frozen=True, tag=True):
    """A ManifestError."""

    field: str
    problem: str


class _Failed(msgspec.Struct, frozen=True, tag=True):
    error: str
    message: str
    trace: str


_Reply = _Answered | _Refused | _Failed
_REPLIES: msgspec.json.Decoder[_Reply] = msgspec.json.Decoder(_Reply)


def answered(answer: object, time: float) -> bytes:
    return msgspec.json.encode(_Answered(msgspec.Raw(msgspec.json.encode(answer)), time))


def failed(error: Exception) -> bytes:
    if isinstance(error, ManifestError):
        return msgspec.json.encode(_Refused(error.field, error.problem))
    name = next((name for name, known in _ERRORS.items() if isinstance(error, known)), "")
    return msgspec.json.encode(_Failed(name, str(error), "".join(traceback.format_exception(error))))


def read_reply(data: bytes, question: Question[T]) -> tuple[T, float]:
    """What `answered` was given. Raises what `failed` was."""
    reply = _REPLIES.decode(data)
    if isinstance(reply, _Refused):
        raise ManifestError(reply.field, reply.problem)
    if isinstance(reply, _Failed):
        error = _ERRORS.get(reply.error, RuntimeError)(reply.message)
        error.add_note(f"In the process that runs the engine:\n{reply.trace}")
        raise error
    return msgspec.json.decode(reply.answer, type=question.answer_type), reply.time
