"""What services raise, beside Django's ValidationError, PermissionDenied and DoesNotExist."""

from typing import Protocol


class StaleEdit(Exception):
    """The object has changed since the user saw it. Nothing was written."""


class WrongState(Exception):
    """The object's state or kind does not allow the action. Nothing was written."""


class ClusterDown(Exception):
    """The cluster did not answer. A write may or may not have been applied."""


class Effect(Protocol):
    """What a change would do that its maker must agree to."""

    @property
    def summary(self) -> str: ...

    @property
    def confirmation(self) -> str:
        """What to send back, as `confirm`, to go ahead."""


class Unconfirmed(Exception):
    """The change has an effect that its maker has not agreed to. Nothing was written."""

    def __init__(self, preview: Effect, *, asked_before: bool) -> None:
        super().__init__("The effect is no longer the one that you confirmed. " * asked_before + preview.summary)
        self.preview = preview
