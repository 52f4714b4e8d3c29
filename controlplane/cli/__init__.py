"""The `pumice` command."""

import gc
import os
import sys
from importlib import import_module
from typing import NamedTuple

import click
from click.shell_completion import CompletionItem


class Entry(NamedTuple):
    #: It is imported only when the command runs, since some take a second to load.
    module: str
    summary: str


SECTIONS = {
    "Run jobs": {
        "login": Entry("client.login", "Keep a server's address and your token for the other commands."),
        "submit": Entry("client.submit", "Submit a job, and say whether it starts."),
        "jobs": Entry("client.jobs", "List your unfinished jobs, or others."),
        "why": Entry("client.why", "Say why a job failed or waits, what would start it, and when."),
        "logs": Entry("client.logs", "Print what a job has written."),
        "suspend": Entry("client.suspend", "Stop a job's pods until it is resumed."),
        "resume": Entry("client.suspend", "Put a suspended job back in its queue."),
        "cancel": Entry("client.cancel", "Cancel jobs, by name or by label."),
        "rerun": Entry("client.submit", "Submit a job again, even one that was deleted."),
        "quota": Entry("client.quota", "Show what your queues may hold, hold and wait for."),
        "logout": Entry("client.login", "Forget the server and the token."),
    },
    "Try things with no cluster": {
        "simulate": Entry("simulate", "Schedule manifests, and say why each job waits."),
        "replay": Entry("replay", "Play a history of jobs through the engine."),
    },
    "Run Pumice": {
        "up": Entry("up", "Run every role in one process."),
        "web": Entry("roles", "Serve the dashboard, the admin and the REST API."),
        "worker": Entry("roles", "Schedule, and run the controllers."),
        "admission": Entry("roles", "Serve the admission webhooks."),
        "beat": Entry("roles", "Send the workers their ticks and upkeep."),
    },
    "Administer": {
        "crds": Entry("crds", "Print the CustomResourceDefinitions."),
        "doctor": Entry("adoption", "Check whether a cluster is ready for Pumice."),
        "release": Entry("adoption", "Remove Pumice's marks, webhooks and Leases, for the move back to Volcano."),
        "migrate": Entry("database", "Create or update the database's tables."),
        "token": Entry("database", "Print a new admin API token."),
        "sign-in-link": Entry("database", "Print a link that signs the admin in once."),
        "backup": Entry("database", "Save all that only the database knows."),
        "restore": Entry("database", "Fill a new database from a backup."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}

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
        module = import_module(f"{__name__}.{COMMANDS[cmd_name].module}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Click's own would import every command."""
        names = [
            CompletionItem(name, help=each.summary) for name, each in COMMANDS.items() if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pumice", prog_name="pumice", message="%(prog)s %(version)s")
def main() -> None:
    """A GPU batch scheduler and control plane for Kubernetes that speaks Volcano's API."""
