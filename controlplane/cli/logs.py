"""The log of every long-running command: lines of text, or of JSON."""

import json
import logging
import os
import re
import sys
import threading
from datetime import UTC, datetime
from types import TracebackType

import click

log = logging.getLogger(__name__)

LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
FORMATS = ("text", "json")
_SECRET_PATH = re.compile(r"(?<!\S)(/(?:join|sign-in)/)[\w-]+")


class JsonFormatter(logging.Formatter):
    """One line of ASCII for each record, whatever its text holds."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "thread": record.threadName,
            "message": record.getMessage(),
        }
        if record.exc_info and record.exc_info[0]:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging() -> None:
    level = _choice("PUMICE_LOG_LEVEL", LEVELS, default="INFO")
    handler = logging.StreamHandler()
    handler.addFilter(_hide_secret_paths)
    if _is_json():
        handler.setFormatter(JsonFormatter())
        # These would write to stderr by themselves.
        logging.captureWarnings(True)
        sys.excepthook = _log_uncaught
        threading.excepthook = lambda raised: _log_uncaught(raised.exc_type, raised.exc_value, raised.exc_traceback)
    text = "%(asctime)s %(levelname)s %(name)s: %(message)s"
    logging.basicConfig(level=logging.WARNING, format=text, handlers=[handler])
    for package in ("controlplane", "dashboard"):
        logging.getLogger(package).setLevel(level)
    # These would log every 404 and every retry; Pumice says once what went wrong.
    for chatty in ("django.request", "urllib3"):
        logging.getLogger(chatty).setLevel(logging.ERROR)


def announce(text: str) -> None:
    """For whoever started the command, unless a machine reads its output."""
    (log.info if _is_json() else click.echo)(text)


def _hide_secret_paths(record: logging.LogRecord) -> bool:
    """Django logs the path of a request that fails, and an invitation or a sign-in link still works after that."""
    if record.name.startswith("django."):
        record.msg, record.args = _SECRET_PATH.sub(r"\1...", record.getMessage()), None
    return True


def _is_json() -> bool:
    return _choice("PUMICE_LOG_FORMAT", FORMATS, default="text") == "json"


def _choice(variable: str, choices: tuple[str, ...], default: str) -> str:
    given = os.environ.get(variable) or default
    if found := next((each for each in choices if each.lower() == given.lower()), None):
        return found
    raise click.ClickException(f"{variable} is {given!r}; use one of {', '.join(choices)}.")


def _log_uncaught(kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None) -> None:
    if kind is not SystemExit:
        log.critical("Uncaught %s", kind.__name__, exc_info=(kind, error or kind(), traceback))
