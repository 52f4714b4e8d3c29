"""`pumice web` as several processes: the children serve requests, and their parent answers what they ask the engine."""

import gc
import multiprocessing
import signal
import socket
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from wsgiref.types import WSGIApplication

import click
from django.db import connections
from django.urls import get_resolver

from controlplane.answers.desk import desk
from controlplane.answers.remote import YOUNG_OBJECTS, Lines, serve
from controlplane.cli.logs import announce
from controlplane.cli.process import HTTP_THREADS, listening, serving_on, stop_signal
from controlplane.http.server import DRAIN_S
from controlplane.services.tenancy.recovery import recover_in_background

STOP_S = DRAIN_S + 2


def serve_in_processes(app: WSGIApplication, host: str, port: int, processes: int) -> None:
    """Until a signal comes, or a child dies. It forks, so call it before any thread is started."""
    context = multiprocessing.get_context("fork")
    # What is loaded by now is shared with the children, and no collection of garbage has to look through it.
    get_resolver().reverse_dict  # noqa: B018
    connections.close_all()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    children, own_ends = [], list[Connection]()
    with listening(host, port) as listener:
        for _ in range(processes):
            ours, theirs = zip(*(context.Pipe() for _ in range(HTTP_THREADS)), strict=True)
            own_ends += ours
            children.append(child := context.Process(target=_serve, args=(app, listener, theirs, own_ends)))
            child.start()
            for end in theirs:
                end.close()
    stopping = stop_signal()
    try:
        serve(own_ends, stopping)
        recover_in_background(stopping)
        announce(f"Serving on http://{host}:{port}/")
        while not stopping.wait(0.2):
            if dead := [child for child in children if not child.is_alive()]:
                raise click.ClickException(f"A process that serves pages ended with status {dead[0].exitcode}.")
    finally:
        for child in children:
            child.terminate()
        deadline = time.monotonic() + STOP_S
        for child in children:
            child.join(max(0.0, deadline - time.monotonic()))
            child.kill()


def _serve(
    app: WSGIApplication, listener: socket.socket, lines: Sequence[Connection], parents_ends: Sequence[Connection]
) -> None:
    # A signal may reach the whole group, and the parent then sends one more to its children.
    stopping = stop_signal(second_kills=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for end in parents_ends:
        end.close()
    desk.elsewhere = Lines(lines).ask
    parent = multiprocessing.parent_process()
    with serving_on(app, listener):
        while parent and not wait([parent.sentinel], 0) and not stopping.wait(0.2):
            pass
