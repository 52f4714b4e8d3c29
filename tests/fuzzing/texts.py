"""Texts that are nearly right, since those get furthest into a parser. `FUZZ_EXAMPLES=1000` makes a long run."""

import os
import re

from hypothesis import settings
from hypothesis import strategies as st

ODD = (
    *("", " ", "0", "-1", "+1", "2147483648", "9" * 10, "9" * 19, "9" * 5000, "1e400", "1e-320", "nan", "inf", "1_0"),
    *("²", "٣", "\0", "\n", "İ", "{", "}", "[", "]", "[" * 5000, "null", "true", '"', "\\ud800", "%", "{0}", "%s"),
    *(",", ":", ";", "/", "-", ".", "0001", "9999", "+23:59", "Z", "," * 300, "a/" * 300),
)


def fuzzing(examples):
    longer = int(os.environ.get("FUZZ_EXAMPLES", 0))
    return settings(max_examples=longer or examples, derandomize=not longer)


@st.composite
def near(draw, samples):
    """One of the samples, with up to three of its words and marks replaced or repeated."""
    parts = re.findall(r"[0-9]+|[a-zA-Z]+|.", draw(st.sampled_from(samples)), re.DOTALL) or [""]
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(parts) - 1))
        parts[at] = draw(st.sampled_from((*ODD, parts[at] * 2)) | st.text(max_size=4))
    return "".join(parts)


def texts(*samples):
    return near(samples) | st.sampled_from(ODD) | st.text(max_size=20)
