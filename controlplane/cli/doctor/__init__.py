"""What `pumice doctor` looks at. One module for each part; none of them stores anything."""

from typing import Literal, NamedTuple


class Note(NamedTuple):
    #: With "error" Pumice would not work, and with "warning" a part of it would not, or not yet.
    level: Literal["ok", "warning", "error"]
    message: str
    #: What to do about it.
    action: str = ""
