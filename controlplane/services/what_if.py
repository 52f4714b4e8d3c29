"""A dry run of changes: who would start, and who would be evicted."""

from collections.abc import Mapping, Sequence
from typing import Any

from controlplane.accounts.models import User
from controlplane.explain.answers import NoAnswer, WhatIf


def try_changes(
    *,
    actor: User,
    queues: Mapping[str, Mapping[str, Any]] | None = None,
    cordon: Sequence[str] = (),
    uncordon: Sequence[str] = (),
    config: str = "",
    job: object = None,
    namespace: str = "",
) -> WhatIf:
    """All the changes together. Writes nothing. Raises NoAnswer, PermissionDenied, ValidationError or ClusterDown.

    `queues` maps a queue's key to its `QueueSettings` or `NamespaceQueueSettings`; one that does not exist is created.
    A setting that is given replaces the queue's own whole.
    `config` is the text of a scheduler config. `job` and `namespace` are as for `submit_job`. A tenant's member may
    ask only about its own queues and submissions.
    """
    raise NoAnswer("The scheduler has published no snapshot yet.")
