"""The `pumice` command."""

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
    "crds": "crds",
    "simulate": "simulate",
    "why": "why",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name.replace("-", "_"))
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pumice", prog_name="pumice", message="%(prog)s %(version)s")
def main() -> None:
    """A GPU batch scheduler and control plane for Kubernetes that speaks Volcano's API."""
