"""The trend's samples as static/js/chart.js draws them."""

import json
from collections.abc import Sequence
from datetime import datetime

from controlplane.db.mirror.models import TrendSample

#: A young installation gets a shorter axis than a day, so that its line is more than a sliver.
SHORTEST_MINUTES = 10
#: The samples of the latest minutes may still be on their way.
LATE_MINUTES = 2
_SERIES = (("Allocated", "accent", "gpus_allocated"), ("Pending", "amber", "gpus_pending"), ("Total", "muted", "gpus"))


def trend_chart(samples: Sequence[TrendSample], now: datetime) -> str:
    """JSON with a value for every minute, null where there is no sample. "" if there are none at all."""
    by_minute = {_minute(sample.at): sample for sample in samples}
    if not by_minute:
        return ""
    last = max(*by_minute, _minute(now) - LATE_MINUTES)
    minutes = range(min(*by_minute, last - SHORTEST_MINUTES), last + 1)
    series = [
        {"label": label, "tone": tone, "values": [getattr(by_minute.get(minute), field, None) for minute in minutes]}
        for label, tone, field in _SERIES
    ]
    return json.dumps({"times": [minute * 60 for minute in minutes], "series": series}, separators=(",", ":"))


def _minute(moment: datetime) -> int:
    return int(moment.timestamp()) // 60
