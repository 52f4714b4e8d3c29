"""Commands that need only the database."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from controlplane.cli import options
from controlplane.cli.process import database, load_django, plain_errors
from controlplane.db import boot
from controlplane.db.backup import archive
from controlplane.inputs.documents import InputError
from scheduler.reasons.base import counted


@click.command()
@options.data_dir
@plain_errors()
def migrate(data_dir: Path) -> None:
    """Create or update the database's tables."""
    load_django(data_dir)
    with database():
        boot.migrate()


@click.command()
@options.data_dir
@plain_errors()
def token(data_dir: Path) -> None:
    """Print a new admin API token."""
    load_django(data_dir)
    from controlplane.services.credentials import issue_admin_token

    with database():
        boot.migrate()
        click.echo(issue_admin_token())


@click.command("sign-in-link")
@options.data_dir
@click.option("--url", default=f"http://{options.LOOPBACK}:8000", show_default=True, help="The dashboard's address.")
@plain_errors()
def sign_in_link(data_dir: Path, url: str) -> None:
    """Print a link that signs the admin in once."""
    load_django(data_dir)
    from controlplane.services.credentials import new_sign_in_path

    with database():
        boot.migrate()
        click.echo(url.rstrip("/") + new_sign_in_path())


STREAM = Path("-")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@options.data_dir
@plain_errors()
def backup(file: Path, data_dir: Path) -> None:
    """Save all that only the database knows. Pumice may be running.

    FILE is the backup to write, or - for standard output.
    """
    if file == STREAM and sys.stdout.isatty():
        raise click.ClickException("A backup is not text. Give a file's name, or redirect the output.")
    load_django(data_dir)
    from controlplane.db.backup.saving import back_up

    with nullcontext(sys.stdout.buffer) if file == STREAM else archive.replacing(file) as output, database():
        rows = back_up(output)
    click.echo(f"Saved {rows:,} rows.", err=True)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@options.data_dir
@plain_errors()
def restore(file: Path, data_dir: Path) -> None:
    """Fill a new database from a backup of this release or an earlier one.

    FILE is the backup to read, or - for standard input.
    """
    load_django(data_dir)
    from controlplane.db.backup import restoring
    from controlplane.db.notices.models import Webhook

    with nullcontext(sys.stdin.buffer) if file == STREAM else file.open("rb") as source, database():
        try:
            header, rows = restoring.restore(source)
        except InputError as error:
            raise InputError(f"{error} Nothing was changed.") from None
        unreadable = sum(not webhook.signing_secret for webhook in Webhook.objects.all())
    click.echo(f"Restored {rows:,} rows, as of {header.taken_at:%Y-%m-%d %H:%M:%S} UTC.", err=True)
    if header.queues:
        click.echo(
            f"When it starts, Pumice makes those of {len(header.queues):,} queues that the cluster lacks.", err=True
        )
    if unreadable:
        advice = "Start Pumice with the earlier PUMICE_SECRET_KEY, or the earlier data folder's secret-key"
        click.echo(f"This key does not open the secrets of {counted(unreadable, 'webhook')}. {advice}.", err=True)
