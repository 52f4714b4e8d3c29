import json
import subprocess
import sys

import click
import pytest

from controlplane.cli.logs import start_logging
from tests.support.processes import environment

FORGERY = 'x"}\n{"level": "%s \u2028 \x1b[31m'
SCRIPT = f"""
import logging, threading, warnings
from controlplane.cli.logs import start_logging
from controlplane.tasks.app import IN_MEMORY, create_app
start_logging()
create_app(IN_MEMORY).log.setup()
logging.getLogger("controlplane.x").info("Job %s", {FORGERY!r})
logging.getLogger("celery.task").error("From Celery")
warnings.warn("Careful")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start(), thread.join()
raise KeyError("last")
"""


def test_every_line_is_json_and_users_text_stays_text():
    env = environment(PUMICE_LOG_FORMAT="json")
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True, check=False)

    own, celery, warning, thread, main = map(json.loads, done.stderr.splitlines())
    assert (own["level"], own["logger"], own["message"]) == ("INFO", "controlplane.x", f"Job {FORGERY}")
    assert celery["message"] == "From Celery"
    assert "Careful" in warning["message"]
    assert "ZeroDivisionError" in thread["traceback"]
    assert (main["level"], done.returncode) == ("CRITICAL", 1)


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_refused_request_does_not_log_the_secret_of_its_link(form):
    script = """
import logging
from controlplane.cli.logs import start_logging
start_logging()
logging.getLogger("django.security.csrf").warning("Forbidden (%s): %s", "No cookie", "/join/Hush_-1/")
logging.getLogger("django.request").error("%s: %s", "Internal Server Error", "/sign-in/Hush_-2/")
logging.getLogger("django.request").error("%s: %s", "Internal Server Error", "/api/v1/jobs/join/train/")
"""
    env = environment(PUMICE_LOG_FORMAT=form)
    logged = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True).stderr

    assert "Hush" not in logged
    assert all(path in logged for path in ("/join/.../", "/sign-in/.../", "/jobs/join/train/"))


def test_an_unknown_format_is_refused(monkeypatch):
    monkeypatch.setenv("PUMICE_LOG_FORMAT", "xml")

    with pytest.raises(click.ClickException, match="PUMICE_LOG_FORMAT is 'xml'; use one of text, json"):
        start_logging()
