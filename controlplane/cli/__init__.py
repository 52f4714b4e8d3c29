"""The `pumice` command."""

import gc
import os
import sys
from importlib import import_module

import click

#: Each command's module. It is imported only when needed, since some take a second to load.
COMMANDS = {
    "up": "up",
    "web": "roles",
    "worker": "roles",
    "admission": "roles",
    "beat": "roles",
    "migrate": "database",
    "token": "database",
    "sign-in-link": "database",
    "backup": "database",
    "restore": "database",
    "crds": "crds",
    "doctor": "adoption",
    "release": "adoption",
    "simulate": "simulate",
    "why": "why",
    "replay": "replay",
}


#: Python's 700 suits small heaps. With a cluster in memory, it goes over the same live objects again and again.
YOUNG_OBJECTS = 30_000
#: A bind passes through three threads, and each waits this long for a busy one, at every read and write.
SWITCH_S = 0.001


def _tune_interpreter() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_S)
    # The engine multiplies no large matrices, and numpy's BLAS would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        _tune_interpreter()
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name.replace("-", "_"))
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pumice", prog_name="pumice", message="%(prog)s %(version)s")
def main() -> None:
    """A GPU batch scheduler and control plane for Kubernetes that speaks Volcano's API."""
