"""Usage as CSV that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache

from django.conf import settings
from django.http import HttpResponse

from controlplane.db.usage.models import DIMENSIONS
from controlplane.selectors.billing.usage import UsageQuery, UsageSum
from controlplane.selectors.scope import UNSET

_FIGURES = ("gpu_hours", "estimated_gpu_hours", "unpriced_gpu_hours")
#: A cell that begins with one of these is taken for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def usage_csv(rows: Iterable[UsageSum], by: Sequence[str], query: UsageQuery) -> HttpResponse:
    """A download with a column for each of `by`, and then the figures. The user comes last, and so moves no column."""
    first, last = [name for name in by if name != "user"], [name for name in by if name == "user"]
    file, text, currency = io.StringIO(), cache(_text), _text(settings.CURRENCY)
    writer = csv.writer(file)
    writer.writerow([*("day_utc" if name == "day" else name for name in first), *_FIGURES, "cost", "currency", *last])
    for row in rows:
        figures = [f"{getattr(row, name):.6f}" for name in _FIGURES]
        cost = "" if row.cost is None else f"{row.cost:.6f}"
        before, after = ([text(getattr(row, name)) for name in names] for names in (first, last))
        writer.writerow([*before, *figures, cost, currency, *after])
    named = {"Content-Disposition": f'attachment; filename="{_file_name(query)}"'}
    return HttpResponse(file.getvalue(), content_type="text/csv; charset=utf-8", headers=named)


def _file_name(query: UsageQuery) -> str:
    """With its filters, so that one team's bill is not taken for another's."""
    filters = (f"no-{name}" if value == UNSET else value for name in DIMENSIONS if (value := getattr(query, name)))
    words = [re.sub(r"[^A-Za-z0-9.]+", "-", each)[:40] for each in filters]
    return "-".join(["usage", *words, f"{query.start}-to-{query.end}.csv"])


def _text(value: str | date) -> str:
    # A spreadsheet that splits on another character than the comma would find new cells after these.
    text = "".join(each if each.isprintable() and each != ";" else "\ufffd" for each in str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
