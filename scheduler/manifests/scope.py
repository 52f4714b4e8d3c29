"""Which pods and nodes are this scheduler's, and where work goes that names no queue."""

from collections.abc import Mapping

import msgspec

from scheduler.manifests.names import DEFAULT_QUEUE, SCHEDULER_NAME


class Scope(msgspec.Struct, frozen=True):
    """Volcano's `--scheduler-name`, `--node-selector` and `--default-queue`."""

    #: The first is given to a Volcano Job that names none.
    scheduler_names: tuple[str, ...] = (SCHEDULER_NAME,)
    #: A node needs any one of these keys with its value. With none, every node is used.
    node_labels: tuple[tuple[str, str], ...] = ()
    #: What `default` means in a namespace of no tenant. The CRDs put that word where no queue is named.
    default_queue: str = DEFAULT_QUEUE

    def has_node(self, labels: Mapping[str, str]) -> bool:
        return not self.node_labels or any(labels.get(key) == value for key, value in self.node_labels)


USUAL_SCOPE = Scope()


def node_label(text: str) -> tuple[str, str] | None:
    """The key and value of `KEY:VALUE`, or None if it is not so written."""
    key, _, value = (part.strip() for part in text.partition(":"))
    return (key, value) if key and value else None
