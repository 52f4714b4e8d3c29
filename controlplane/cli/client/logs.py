"""`pumice logs`."""

import time
from dataclasses import dataclass, field
from functools import partial

import click
import msgspec

from controlplane.cli.client import naming, options
from controlplane.cli.client.answers import Job, read
from controlplane.cli.client.rest import Api, Json, Missing, patiently
from controlplane.cli.client.submitted import current
from controlplane.cli.terminal import harmless

MOST_TAIL = 100_000
POLL_S = 1.0
#: The cursor before every line.
_START = 1


class Piece(msgspec.Struct):
    pod: str
    container: str
    text: str
    pods: list[str] = []
    cursor: int = 0
    truncated: bool = False
    ended: bool = True
    restarts: int = 0
    notice: str = ""


@click.command()
@naming.job
@naming.namespace()
@click.option("--follow", "-f", is_flag=True, help="Wait for it to start, and go on printing until the job ends.")
@click.option("--pod", help="Its name, or the end of it, as in worker-3.  [default: one that failed, or the leader]")
@click.option("--container", "-c", help="[default: one that failed, or the first]")
@click.option("--tail", type=click.IntRange(1, MOST_TAIL), metavar="N", help="Only the last N lines.  [default: all]")
@click.option("--previous", "-p", is_flag=True, help="Of the run before the container's last restart.")
@options.output
def logs(
    job: str,
    namespace: str | None,
    follow: bool,
    pod: str | None,
    container: str | None,
    tail: int | None,
    previous: bool,
    as_json: bool,
) -> None:
    """Print what a job has written. If its pods are gone, print the last lines that were kept.

    JOB is NAME or NAMESPACE/NAME. Control characters are left out; --output json has the exact text.
    """
    if follow and previous:
        raise click.UsageError("The --previous run has ended, so there is nothing to --follow.")
    written, api = naming.as_written(job, namespace), options.connect()
    name = naming.located(api, written)
    if not (found := naming.any_job(api, name)):
        raise Missing(f"There is no job {name.name} in namespace {name.namespace}.")
    known = read(found, Job)
    # A Volcano Job's pods are named after it.
    is_short = pod and found.get("kind") == "Job" and not pod.startswith(f"{name.name}-")
    whole_name = f"{name.name}-{pod}" if is_short else pod
    reader = _Reader(
        api, naming.Name(known.namespace, known.name), whole_name or "", container or "", tail, as_json, follow
    )
    if follow and not known.deleted:
        known = reader.follow(known)
    elif not known.deleted:
        reader.catch_up(previous)
    if not reader.has_text:
        reader.fall_back(known, previous)
    if as_json and not follow:
        options.show_json(reader.whole())
    elif follow and known.outcome and known.state != "succeeded":
        options.note(known.outcome.message)


@dataclass
class _Reader:
    api: Api
    name: naming.Name
    #: As the user asked. Either may be "".
    pod: str
    container: str
    tail: int | None
    as_json: bool
    is_following: bool

    #: The pod and container whose lines are being printed. The server's own choice moves to whichever fails.
    source: tuple[str, str] | None = None
    #: The job's pods when that one last wrote.
    peers: list[str] = field(default_factory=list)
    cursor: int = 0
    restarts: int | None = None
    has_text: bool = False
    last: Piece = field(default_factory=lambda: Piece("", "", ""))
    held: list[str] = field(default_factory=list)
    said: str = ""

    def catch_up(self, previous: bool = False) -> None:
        while True:
            piece = self._ask(previous)
            if not previous and self.restarts is not None and piece.restarts > self.restarts:
                # Its last words before the restart are only in the previous run's log.
                self.restarts = piece.restarts
                self.catch_up(previous=True)
                options.note(f"Container {piece.container} was restarted.")
                continue
            self.restarts = piece.restarts
            self._print(piece)
            if not piece.truncated:
                return

    def follow(self, job: Job) -> Job:
        """Gives the job as it ended. A restarted job's new pods write after the cursor, so that holds for them too."""
        while True:
            try:
                patiently(self.catch_up)
                is_quiet = self.last.ended or bool(self.last.notice)
                self._say("" if job.has_ended else self.last.notice)
                if self._moved_on():
                    continue
            except Missing:
                if not self.has_text and self._has_no_such(job):
                    raise
                self.source, is_quiet = None, True
            if job.has_ended:
                return job
            if is_quiet:
                if not (found := patiently(partial(current, self.api, job))):
                    return msgspec.structs.replace(job, deleted=True, outcome=None)
                job = read(found, Job)
                if job.deleted:
                    return job
            if not job.has_ended:
                time.sleep(POLL_S)

    def _moved_on(self) -> bool:
        """A batch Job keeps a failed pod, and makes one with a new name."""
        new = [each for each in self.last.pods if each not in self.peers]
        if not (self.source and self.last.ended and new) or self.pod:
            return False
        options.note(f"Pod {self.last.pod} has ended. This is pod {new[0]}.")
        self.source, self.peers, self.restarts = (new[0], self.container), self.last.pods, None
        return True

    def _has_no_such(self, job: Job) -> bool:
        """Whether the pod or container that was asked for is a mistake, and not just yet to be made."""
        now = self.api.find(self.name.route()) if self.pod or self.container else None
        return bool(now and now["uid"] == job.uid and now["state"] not in ("waiting", "restarting", "suspended"))

    def fall_back(self, job: Job, previous: bool) -> None:
        kept = job.outcome
        is_gone = job.deleted or bool(self.last.notice) or not self.last.pod
        if is_gone and kept and kept.log and self.pod in ("", kept.pod) and self.container in ("", kept.container):
            notice = f"These are the last lines that were kept of pod {kept.pod}. {kept.message}"
            options.note(notice)
            text = "".join(f"{line}\n" for line in kept.log.removesuffix("\n").split("\n")[-(self.tail or 0) :])
            self._print(Piece(kept.pod or "", kept.container or "", text, notice=notice))
        elif is_gone:
            hint = "" if job.has_ended or previous else f" To wait for it: pumice logs -f {self.name}"
            raise click.ClickException(
                harmless((self.last.notice or f"{self.name} is gone, and no log was kept.") + hint)
            )
        else:
            options.note(f"Pod {self.last.pod} has written nothing{'' if self.last.ended else ' yet'}.")

    def whole(self) -> Json:
        return msgspec.structs.asdict(self.last) | {"text": "".join(self.held)}

    def _ask(self, previous: bool) -> Piece:
        pod, container = self.source or (self.pod, self.container)
        after = self.cursor or (0 if self.tail else _START)
        query = {"pod": pod, "container": container, "tail": self.tail, "after": after, "previous": previous}
        return read(self.api.get(self.name.route("logs"), **query), Piece)

    def _print(self, piece: Piece) -> None:
        self.last = piece
        if not piece.text:
            return
        if self.source is None and len(piece.pods) > 1 and not self.pod:
            options.note(f"This is pod {piece.pod}. --pod takes another, such as {piece.pods[1]}.")
        self.source, self.peers, self.has_text = (piece.pod, piece.container), piece.pods, True
        self.cursor = max(self.cursor, piece.cursor, _START)
        if not self.as_json:
            click.echo(harmless(piece.text), nl=False)
        elif self.is_following:
            options.show_json(msgspec.structs.asdict(piece), one_line=True)
        else:
            self.held.append(piece.text)

    def _say(self, notice: str) -> None:
        if notice and notice != self.said:
            options.note(notice)
        self.said = notice
