"""How a plugin asks an outside service. The engine does no I/O, so whoever loads the config supplies the means."""

from collections.abc import Callable

#: Posts JSON to a URL, and returns the body of the reply within that many seconds. Raises CallFailed.
Post = Callable[[str, bytes, float], bytes]


class CallFailed(Exception):
    """The message is shown to the job's owner, so it holds no address."""


class NoAnswer(CallFailed):
    """The service is down or too slow, so other calls would fail as well."""
