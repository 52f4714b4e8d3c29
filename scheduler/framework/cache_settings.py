from typing import NamedTuple

from scheduler.framework.arguments import Arguments


class CacheSettings(NamedTuple):
    enabled: bool = True
    #: The watchdog: no job is skipped for more seconds than this.
    longest_skip: float = 300.0

    @classmethod
    def read(cls, arguments: Arguments) -> "CacheSettings":
        """Raises ConfigError."""
        usual = cls()
        enabled, longest = arguments.flag("enabled", True), arguments.duration("maxSkipDuration", usual.longest_skip)
        if not longest or longest < 1:
            raise arguments.error("maxSkipDuration", "expected a duration of 1s or more")
        arguments.finish()
        return cls(enabled, longest)
