"""Why jobs wait, as typed values. One module for each subject."""

from scheduler.reasons.base import Reason, Stage

__all__ = ["Reason", "Stage"]
