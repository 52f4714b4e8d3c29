"""What services raise, beside Django's ValidationError, PermissionDenied and DoesNotExist."""


class StaleEdit(Exception):
    """The object has changed since the user saw it. Nothing was written."""


class WrongState(Exception):
    """The object's state or kind does not allow the action. Nothing was written."""


class ClusterDown(Exception):
    """The cluster did not answer. A write may or may not have been applied."""
