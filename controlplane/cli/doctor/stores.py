"""Whether the database and Redis answer."""

from collections.abc import Iterator
from contextlib import closing

import redis

from controlplane.cli.doctor import Note
from controlplane.db import boot

TIMEOUT_S = 5


def check_database() -> Iterator[Note]:
    """Django must be set up, with a DATABASE_URL."""
    from django.db import Error, connection

    if connection.vendor == "sqlite":
        # Connecting would make the file.
        yield Note("warning", "DATABASE_URL names SQLite, which suits one machine.", "In production, use PostgreSQL.")
        return
    try:
        connection.ensure_connection()
        if boot.database_ready():
            yield Note("ok", "The database answers, and has every migration.")
        else:
            yield Note("warning", "The database answers, but lacks migrations.", "Run `pumice migrate`.")
    except Error as error:
        message = f"Cannot use the database: {' '.join(str(error).split())}"
        yield Note("error", message, "Check DATABASE_URL, and that the server runs and can be reached from here.")
    finally:
        connection.close()


def check_redis(url: str) -> Iterator[Note]:
    if not url.startswith(("redis://", "rediss://")):
        yield Note("error", "REDIS_URL is not the address of a Redis.", "Write it like redis://redis:6379/0.")
        return
    try:
        with closing(redis.Redis.from_url(url, socket_connect_timeout=TIMEOUT_S, socket_timeout=TIMEOUT_S)) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        action = "Check REDIS_URL, and that the server runs and can be reached from here."
        yield Note("error", f"Cannot use Redis: {error}", action)
    else:
        yield Note("ok", "Redis answers.")
