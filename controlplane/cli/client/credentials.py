"""Which server to ask, and with which token."""

import os
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec

DEFAULT_SERVER = "http://127.0.0.1:8000"
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Login(msgspec.Struct, frozen=True):
    server: str
    token: str


def server_url(value: str) -> str:
    """A parameter type. It spells each address one way, so that two can be compared."""
    try:
        parts = urlsplit(value.strip())
        is_plain = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment or "@" in parts.netloc)
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in _USUAL_PORTS:
        raise ValueError("write it like https://HOST[:PORT]")
    host = parts.netloc.lower().removesuffix(_USUAL_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/api/v1')}"


def login_file() -> Path:
    return Path(click.get_app_dir("pumice")) / "login.json"


def stored_login() -> Login | None:
    try:
        return msgspec.json.decode(login_file().read_bytes(), type=Login)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise click.ClickException(f"Cannot read {login_file()}: {error.strerror}.") from None
    except ValueError:
        raise click.ClickException(f"{login_file()} is damaged. Replace it with: pumice login URL") from None


def store_login(login: Login) -> None:
    """Nobody else can read the file at any moment, and it is never half written."""
    path = login_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(login))
            draft.replace(path)
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None


def named_server() -> str:
    """The one in PUMICE_SERVER, or ""."""
    try:
        return (named := os.environ.get("PUMICE_SERVER", "")) and server_url(named)
    except ValueError as error:
        raise click.ClickException(f"PUMICE_SERVER is no address: {error}.") from None


def current_login(server: str | None = None, token: str | None = None) -> Login:
    """What is given wins over the environment, and that over the file, whose token goes to its own server only."""
    server, token = server or named_server(), (token or os.environ.get("PUMICE_TOKEN", "")).strip()
    stored = None if server and token else stored_login()
    server = server or (stored.server if stored else "")
    if token:
        return Login(server or DEFAULT_SERVER, token)
    if stored and stored.server == server:
        return stored
    if not server:
        raise click.ClickException("You are not logged in. Run `pumice login URL`, with the dashboard's address.")
    other = f"Your login is for {stored.server}. " if stored else ""
    raise click.ClickException(f"{other}{server} needs a token. Set PUMICE_TOKEN, or run: pumice login {server}")
