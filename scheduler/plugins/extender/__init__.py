"""Volcano's `extender` plugin: an HTTP service takes part in each decision."""

from scheduler.plugins.extender.plugin import Extender

__all__ = ["Extender"]
