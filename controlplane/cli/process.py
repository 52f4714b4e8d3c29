"""What every long-running command needs: signals, an HTTP server, and errors in one line."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from wsgiref.types import WSGIApplication

import click

from controlplane.cluster.port import ClusterError
from controlplane.db import boot
from controlplane.inputs.files import InputError

log = logging.getLogger(__name__)

DATABASE_SCHEMES = ("postgres://", "postgresql://", "sqlite://")
HTTP_THREADS = 10
MOST_BODY_MIB = 1


def stop_signal(*, second_kills: bool = True) -> threading.Event:
    """Set by SIGINT or SIGTERM."""
    stopping = threading.Event()

    def handle(number: int, frame: object) -> None:
        if second_kills:
            signal.signal(number, signal.SIG_DFL)
        # The handler may have interrupted the main thread while that held the event's lock.
        threading.Thread(target=stopping.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stopping


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns what the user can mend into a message with no traceback."""
    try:
        yield
    except (InputError, ClusterError) as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{place}{error.strerror or error}") from None


def load_django(data_dir: Path) -> None:
    from django.core.exceptions import ImproperlyConfigured

    if (url := os.environ.get("DATABASE_URL")) and not url.startswith(DATABASE_SCHEMES):
        raise click.ClickException(
            "Write DATABASE_URL like postgres://USER:PASSWORD@HOST/NAME, or unset it for SQLite."
        )
    os.environ["PUMICE_DATA_DIR"] = str(data_dir)
    try:
        boot.setup_django()
    except (ImproperlyConfigured, ValueError) as error:
        raise click.ClickException(f"Check DATABASE_URL and the PUMICE_* settings: {error}") from None


@contextmanager
def database() -> Iterator[None]:
    from django.db import Error, connection

    try:
        yield
    except Error as error:
        raise click.ClickException(f"Cannot use the database: {' '.join(str(error).split())}") from None
    finally:
        connection.close()


def listening(host: str, port: int) -> socket.socket:
    from controlplane.http.server import BACKLOG

    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)[0]
        both = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        cause = "the port is in use; choose another" if "in use" in str(error) else error
        raise click.ClickException(f"Cannot listen on {host}:{port}: {cause}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(app: WSGIApplication, host: str, port: int) -> Iterator[None]:
    with listening(host, port) as listener, serving_on(app, listener):
        yield


@contextmanager
def serving_on(app: WSGIApplication, listener: socket.socket) -> Iterator[None]:
    """Several processes may share the socket."""
    from controlplane.http.server import Server

    class Sharing(Server):
        def bind(self, *_: object) -> None:
            self.socket = listener

        def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
            log.log(level, "%s", msg, exc_info=traceback)

    server = Sharing(listener.getsockname()[:2], app, threads=HTTP_THREADS, body_mib=MOST_BODY_MIB)
    server.prepare()
    # A new connection wakes every process, and those that do not get it must not wait for the next.
    listener.setblocking(False)
    threading.Thread(target=server.serve, name="http", daemon=True).start()
    try:
        yield
    finally:
        server.stop()
