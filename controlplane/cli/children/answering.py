"""The process that answers questions for `pumice up`. Its arguments are the data folder and its ends of the lines."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from controlplane.cli.logs import start_logging
from controlplane.cli.process import HTTP_THREADS, load_django

if TYPE_CHECKING:
    from controlplane.answers.question import Question

T = TypeVar("T")


class _Child:
    """One that has died is replaced at the next question."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._lock, self._is_stopped = data_dir, threading.Lock(), False
        self._start()

    def ask(self, question: "Question[T]") -> tuple[T, float]:
        with self._lock:
            if self._process.poll() is not None and not self._is_stopped:
                self._start()
        return self._lines.ask(question)

    def stop(self) -> None:
        """It only reads, so it has nothing to finish."""
        with self._lock:
            self._is_stopped = True
            self._process.kill()
            self._process.wait()

    def _start(self) -> None:
        from controlplane.answers.remote import Lines

        ours, theirs = zip(*(Pipe() for _ in range(HTTP_THREADS)), strict=True)
        ends = [each.fileno() for each in theirs]
        command = [sys.executable, "-P", "-m", __name__, str(self._data_dir), *map(str, ends)]
        # In a session of its own, Ctrl-C does not reach it. It ends when its lines close.
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=ends, start_new_session=True)
        self._lines = Lines(ours)
        for each in theirs:
            each.close()


@contextmanager
def answering_elsewhere(data_dir: Path) -> Iterator[None]:
    """Django must be loaded, and the database migrated."""
    from controlplane.answers.desk import desk

    child = _Child(data_dir)
    desk.elsewhere = child.ask
    try:
        yield
    finally:
        child.stop()


def _main(data_dir: str, *ends: str) -> None:
    start_logging()
    load_django(Path(data_dir))
    from controlplane.answers.remote import serve

    for attendant in serve([Connection(int(each)) for each in ends], threading.Event()):
        attendant.join()


if __name__ == "__main__":
    _main(*sys.argv[1:])
