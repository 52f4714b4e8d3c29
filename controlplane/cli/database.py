"""Commands that need only the database."""

from pathlib import Path

import click

from controlplane.cli import options
from controlplane.cli.process import database, load_django, plain_errors
from controlplane.db import boot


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
