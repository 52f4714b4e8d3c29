"""A probe is one request, with `{names}` where it names something of a tenant's, and the least role that it needs."""

import json
import re
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import urlsplit

from django.urls import URLResolver, get_resolver, resolve

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Needs(IntEnum):
    #: It touches only the asker's own account, if anything.
    NOTHING = 0
    #: Its secret is the permission.
    SECRET = 1
    MEMBER = 2
    OWNER = 3
    ADMIN = 4


@dataclass(frozen=True)
class Probe:
    method: str
    path: str
    needs: Needs
    body: dict | None = None
    #: Whether someone who has the role sees the tenant's names (GET) or changes something (any other method).
    effect: bool = True
    #: Whether even someone who has the role is refused. Its route then needs a probe that works, too.
    refused: bool = False

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def names(self):
        """The placeholders that choose something of a tenant's."""
        found = _PLACEHOLDER.findall(self.path + json.dumps(self.body))
        return sorted({name for name in found if not (name.endswith("_version") or name.startswith("shared_"))})

    @property
    def match(self):
        return resolve(urlsplit(_PLACEHOLDER.sub("1", self.path)).path)

    def filled(self, names):
        """Its path and body."""
        path, body = (_PLACEHOLDER.sub(lambda m: names[m[1]], each) for each in (self.path, json.dumps(self.body)))
        return path, json.loads(body)


def get(path, needs=Needs.MEMBER, **options):
    return Probe("GET", path, needs, **options)


def post(path, needs, body=None, **options):
    return Probe("POST", path, needs, body, **options)


def patch(path, needs, body, **options):
    return Probe("PATCH", path, needs, body, **options)


def delete(path, needs, **options):
    return Probe("DELETE", path, needs, **options)


def routes(resolver=None, prefix=""):
    """Every route of the URL conf, spelled as a `ResolverMatch` spells it, with its view."""
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern).removeprefix("^") if prefix else str(entry.pattern)
        if isinstance(entry, URLResolver):
            yield from routes(entry, route)
        else:
            yield route, entry.callback
