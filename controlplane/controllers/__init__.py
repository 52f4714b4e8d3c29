"""Keeps in the cluster what Queues, pods and Jobs imply. Each controller is level-triggered and idempotent."""

from collections.abc import Callable, Sequence

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster
from controlplane.controllers.batch_jobs import BatchJobController
from controlplane.controllers.controller import Controller
from controlplane.controllers.cron_jobs import CronJobController
from controlplane.controllers.gangs.controller import GangController
from controlplane.controllers.gangs.operator_groups import OperatorGroupController
from controlplane.controllers.health.lost_pods import LostPodController
from controlplane.controllers.health.quarantine import QuarantineController
from controlplane.controllers.job.controller import JobController
from controlplane.controllers.job.successes import Successes
from controlplane.controllers.job_flows import JobFlowController, JobTemplateController
from controlplane.controllers.limits.controller import TimeLimitController
from controlplane.controllers.namespace_queues import NamespaceQueueController
from controlplane.controllers.pod_groups import PodGroupController
from controlplane.controllers.queues import QueueController

_CONTROLLERS = (
    QueueController,
    NamespaceQueueController,
    PodGroupController,
    GangController,
    OperatorGroupController,
    BatchJobController,
    CronJobController,
    JobFlowController,
    JobTemplateController,
    TimeLimitController,
    LostPodController,
    QuarantineController,
)


class Controllers:
    """All of them, for one term as leader. Once stopped they cannot start again: make new ones."""

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        more: Sequence[Callable[[Cluster, Cache], Controller]] = (),
        successes: Successes | None = None,
    ) -> None:
        self._all: list[Controller] = [each(cluster, cache) for each in (*_CONTROLLERS, *more)]
        self._all.append(JobController(cluster, cache, successes))

    def problems(self) -> list[str]:
        return [problem for controller in self._all for problem in controller.problems()]

    def start(self) -> None:
        for controller in self._all:
            controller.start()

    def stop(self) -> None:
        """Returns at once. Writes that are under way may still land, and no more are begun."""
        for controller in self._all:
            controller.stop()
