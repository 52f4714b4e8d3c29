"""JSON columns as text, which msgspec decodes several times as fast as Django does. For reading every node."""

import msgspec
from django.db.models import TextField
from django.db.models.functions import Cast

AMOUNTS = msgspec.json.Decoder(dict[str, int])


def as_text(column: str) -> Cast:
    return Cast(column, TextField())
