"""One session's calls to the extender, and its replies."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from scheduler.framework.setup import CallFailed, NoAnswer, Post
from scheduler.manifests.meta import Json
from scheduler.plugins.extender.settings import ExtenderSettings
from scheduler.reasons.extender import ExtenderFailed

MAX_QUOTED = 200


class Reply(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    """Of a call whose reply is not read. Go matches keys in any case, so they are lowered before decoding."""


class PredicateReply(Reply):
    status: str = ""


class EventReply(Reply):
    error_message: str = ""


class ScoresReply(EventReply):
    node_score: dict[str, float] = {}


class VoteReply(Reply):
    status: int = 0


class VictimsReply(VoteReply):
    victims: list[dict[str, Any]] = []

    @property
    def uids(self) -> set[str]:
        return {str(value) for victim in self.victims for key, value in victim.items() if key.lower() == "uid"}


class OverusedReply(Reply):
    overused: bool = False


class ReadyReply(Reply):
    status: bool = False


R = TypeVar("R", bound=Reply)


class Conversation:
    def __init__(self, settings: ExtenderSettings, post: Post | None) -> None:
        self._settings, self._post = settings, post
        #: Once set, every call of the session fails with it at once.
        self.down: ExtenderFailed | None = None

    def call(self, name: str, body: Callable[[], Json], into: type[R]) -> R | ExtenderFailed:
        if self.down:
            return self.down
        try:
            if not self._post:
                raise NoAnswer("this scheduler has no HTTP client")
            raw = self._post(self._settings.urls[name], msgspec.json.encode(body()), self._settings.timeout)
            return into() if into is Reply else _decode(raw, into)
        except CallFailed as error:
            failure = ExtenderFailed(name, str(error))
            if isinstance(error, NoAnswer):
                self.down = failure
            return failure


def quoted(text: str) -> str:
    """The extender's own words, fit for a condition or a table."""
    return "".join(each if each.isprintable() else " " for each in text[:MAX_QUOTED]).strip().rstrip(".")


def _decode(raw: bytes, into: type[R]) -> R:
    try:
        given = msgspec.json.decode(raw, type=dict[str, Any] | None) or {}
        return msgspec.convert({key.lower(): value for key, value in given.items() if value is not None}, into)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise CallFailed(f"its reply cannot be read ({quoted(str(error))})") from None
