"""`?confirm=`, for the routes whose services ask for the confirmation of a harm by themselves."""

from functools import wraps
from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.web.api.base import Action, Input, optional_text


class Confirmation(Input):
    confirm = optional_text("From the 409 that a change gets if it would evict or strand jobs.")


def confirmable(action: Action) -> Action:
    """The action gets `confirm` as an argument."""

    @wraps(action)
    def guarded(view: Any, request: Request, **names: object) -> Response:
        return action(view, request, confirm=request.query_params.get("confirm", ""), **names)

    return cast("Action", extend_schema(parameters=[Confirmation])(guarded))
