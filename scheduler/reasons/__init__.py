"""Why jobs wait, as typed values. One module for each stage."""

from scheduler.reasons.base import Reason, Stage

__all__ = ["Reason", "Stage"]
