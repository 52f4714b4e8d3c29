"""What every command here takes and gives."""

import json
from collections.abc import Callable, Iterable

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


def _pairs(context: click.Context, option: click.Parameter, labels: tuple[str, ...]) -> list[str]:
    pairs = [pair for each in labels for pair in each.split(",")]
    if not all(pair.find("=") > 0 for pair in pairs):
        raise click.BadParameter("write it like sweep=lr")
    return pairs


def labels(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--label", "-l", "labels", multiple=True, metavar="KEY=VALUE", callback=_pairs, help=f"{help} May be repeated."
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
