"""What every command here takes and gives."""

import json
from collections.abc import Iterable

import click

from controlplane.cli.client.credentials import current_login
from controlplane.cli.client.rest import Api
from controlplane.cli.terminal import printable

output = click.option(
    "--output",
    "-o",
    "as_json",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    callback=lambda context, option, value: value == "json",
    help="Words, or JSON for scripts.",
)


def connect() -> Api:
    return Api(current_login())


def show_json(value: object, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))


def show(lines: Iterable[str], err: bool = False) -> None:
    for line in lines:
        click.echo(line, err=err)


def note(text: str) -> None:
    """For the person, and not for a pipe."""
    click.echo(printable(text), err=True)
