"""Actions drive a session; plugins only judge."""

from typing import TYPE_CHECKING, ClassVar

from scheduler.framework.arguments import Arguments

if TYPE_CHECKING:
    from scheduler.framework.session import Session


class Action:
    """Made once, when the config is loaded. It keeps nothing but its settings."""

    name: ClassVar[str]
    #: The plugin that it cannot run without, if any.
    needs_plugin: ClassVar[str] = ""

    def __init__(self, arguments: Arguments) -> None:
        """Raises ConfigError."""
        arguments.flag("predicateErrorCacheEnable", True)  # masks are always cached

    def run(self, session: "Session") -> None:
        raise NotImplementedError
