"""`pumice login` and `pumice logout`."""

import os
import sys
from urllib.parse import urlsplit

import click

from controlplane.cli.client import options
from controlplane.cli.client.credentials import Login, login_file, named_server, server_url, store_login, stored_login
from controlplane.cli.client.rest import Api
from controlplane.cli.terminal import printable

_LONGEST_TOKEN = 1024


@click.command()
@click.argument("url", type=server_url, required=False)
@options.output
def login(url: str | None, as_json: bool) -> None:
    """Keep a server's address and your token for the other commands.

    URL is the dashboard's address, by default the last one. The token is asked for, or read from standard input.
    Make it on the dashboard's Tokens page. PUMICE_SERVER and PUMICE_TOKEN win over what is kept.
    """
    server = url or named_server() or ((stored := stored_login()) and stored.server)
    if not server:
        raise click.UsageError("Give the dashboard's address, as in: pumice login https://pumice.example.com")
    if server.startswith("http:") and urlsplit(server).hostname not in ("localhost", "127.0.0.1", "::1"):
        options.note(f"Warning: {server} is not HTTPS, so anybody on the way can read the token.")
    token = _token(server)
    api = Api(Login(server, token))
    # Only a token's first characters are listed. Of those that share them, this one has just been used.
    alike = [each for each in api.listed("tokens/")[0] if token.startswith(each["prefix"])]
    own = max(alike, key=lambda each: each["last_used_at"] or "", default={})
    namespaces = sorted(name for tenant in api.listed("tenants/")[0] for name in tenant["namespaces"])
    store_login(Login(server, token))
    if as_json:
        about = {key: own.get(key) for key in ("username", "scope", "expires_at")}
        options.show_json({"server": server, **about, "namespaces": namespaces, "file": str(login_file())})
    else:
        who = f" as {own['username']}" if own else ""
        click.echo(printable(f"Logged in to {server}{who}. The token is kept in {login_file()}."))
        if namespaces:
            click.echo(printable(f"Namespaces: {', '.join(namespaces[:12])}{' and more' * (len(namespaces) > 12)}."))
    if own.get("scope") == "read":
        options.note("This token can only read. To submit and cancel jobs, log in with one that can write too.")
    for variable, value, kept in (
        ("PUMICE_SERVER", os.environ.get("PUMICE_SERVER", "").rstrip("/"), server),
        ("PUMICE_TOKEN", os.environ.get("PUMICE_TOKEN", "").strip(), token),
    ):
        if value and value != kept:
            options.note(f"{variable} is set, and wins over this login until you unset it.")


def _token(server: str) -> str:
    if sys.stdin.isatty():
        options.note(f"Make a token that can read and write at {server}/tokens/")
        typed: str = click.prompt("Token (it is not shown)", hide_input=True, err=True)
    else:
        typed = sys.stdin.buffer.readline(_LONGEST_TOKEN).decode("utf-8-sig", errors="replace")
    if not typed.strip():
        raise click.ClickException(f"No token was given. Make one at {server}/tokens/")
    return typed.strip()


@click.command()
@options.output
def logout(as_json: bool) -> None:
    """Forget the server and the token. The token works until you revoke it on the Tokens page."""
    was_there = login_file().exists()
    try:
        login_file().unlink(missing_ok=True)
    except OSError as error:
        raise click.ClickException(f"Cannot remove {login_file()}: {error.strerror}.") from None
    if as_json:
        options.show_json({"logged_out": was_there})
    else:
        click.echo("Logged out. The token works until you revoke it." if was_there else "You were not logged in.")
