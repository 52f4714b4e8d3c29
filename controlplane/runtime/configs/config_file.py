"""Configs, each kept equal to its file."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from controlplane.inputs.files import InputError, LoadedConfig, load_scheduler_config

log = logging.getLogger(__name__)

C = TypeVar("C")


class ReloadedFile(Generic[C]):
    """Raises InputError if the file is bad at the start. A bad edit later keeps the last good config."""

    def __init__(self, path: Path | None, load: Callable[[Path | None], C], title: str) -> None:
        self._path, self._load, self._title = path, load, title
        self._stamp = self._read_stamp()
        self.config = load(path)
        self.problem, self.loaded_at = "", time.time()

    def reload(self) -> None:
        """Reads the file again if it has changed."""
        if (stamp := self._read_stamp()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self.config = self._load(self._path)
        except InputError as error:
            self.problem = f"The {self._title} was not reloaded, and the last good one stays in force. {error}"
            log.warning("%s", self.problem)
        else:
            self.problem, self.loaded_at = "", time.time()
            log.info("Reloaded the %s from %s", self._title, self._path)

    def _read_stamp(self) -> tuple[int, ...]:
        if self._path is None:
            return ()
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size


class ConfigFile(ReloadedFile[LoadedConfig]):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path, _load_and_report, "scheduler config")


def _load_and_report(path: Path | None) -> LoadedConfig:
    config = load_scheduler_config(path)
    for sentence in config.inert:
        log.warning("%s: %s.", path, sentence)
    return config
