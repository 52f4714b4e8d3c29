"""The scheduler config, kept equal to its file."""

import logging
from pathlib import Path

from controlplane.files import InputError, load_scheduler_config

log = logging.getLogger(__name__)


class ConfigFile:
    """Raises InputError if the file is bad at the start. A bad edit later keeps the last good config."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._stamp = self._read_stamp()
        self.config = load_scheduler_config(path)
        self.problem = ""

    def reload(self) -> None:
        """Reads the file again if it has changed."""
        if (stamp := self._read_stamp()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self.config = load_scheduler_config(self._path)
        except InputError as error:
            self.problem = f"The scheduler config was not reloaded, and the last good one stays in force. {error}"
            log.warning("%s", self.problem)
        else:
            self.problem = ""
            log.info("Reloaded the scheduler config from %s", self._path)

    def _read_stamp(self) -> tuple[int, ...]:
        if self._path is None:
            return ()
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size
