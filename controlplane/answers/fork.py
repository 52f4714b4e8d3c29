"""Answers one question in a copy of the process, so that it holds up no other and can be stopped at its deadline."""

import gc
import os
import signal
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Generic, NoReturn, TypeVar

from controlplane.answers.question import Papers, Question
from controlplane.answers.replies import answered, failed, read_reply
from controlplane.offline.answer import NoAnswer

T = TypeVar("T")

#: A question that has no draft by then gets no answer.
LONGEST_S = 120


class Fork(Generic[T]):
    """No other thread may use the papers while it is made. They are free again at once."""

    def __init__(self, question: Question[T], papers: Papers) -> None:
        self._question = question
        self._drafts, theirs = Pipe(duplex=False)
        with theirs:
            try:
                self._pid = os.fork()
            except OSError as error:
                self._drafts.close()
                raise NoAnswer(f"No process could be started for the question: {error.strerror}.") from None
            if not self._pid:
                self._drafts.close()
                _draft(question, papers, theirs)

    def answer(self, asked_at: float) -> T:
        """The best draft at its deadline. `asked_at` is by `time.monotonic`. Call it once."""
        drafts, deadline = list[T](), float(LONGEST_S)
        try:
            while deadline and self._drafts.poll(max(0.0, asked_at + deadline - time.monotonic())):
                draft, deadline = read_reply(self._drafts.recv_bytes(), self._question)
                drafts = [draft]
        except (EOFError, OSError):
            if not drafts:
                raise NoAnswer("The process that worked on the question has died. Ask again.") from None
        finally:
            self._drafts.close()
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        if not drafts:
            raise NoAnswer(f"The question had no answer after {LONGEST_S} seconds.")
        return drafts[0]


def _draft(question: Question[T], papers: Papers, line: Connection) -> NoReturn:
    try:
        # A collection would copy every page. The alarm ends it if its parent has gone.
        gc.freeze()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(LONGEST_S + 1)
        for draft, deadline in question.drafts(papers):
            line.send_bytes(answered(draft, deadline))
    except Exception as error:
        line.send_bytes(failed(error))
    finally:
        os._exit(0)
