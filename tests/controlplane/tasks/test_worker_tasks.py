import pytest

from controlplane.cluster.guard import Fenced
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from controlplane.services.workloads import resubmissions
from controlplane.tasks import worker
from controlplane.tasks.app import IN_MEMORY, RESTORE_JOBS
from scheduler.manifests.kinds import JOB


def test_only_the_leader_puts_abandoned_jobs_back(sandbox, monkeypatch):
    given, tasks, runtime = [], {}, Runtime(sandbox, identity="a", config_file=ConfigFile(None))
    monkeypatch.setattr(resubmissions, "restore_abandoned_jobs", given.append)
    monkeypatch.setattr(worker, "_with_database", lambda work: work)
    monkeypatch.setattr(worker, "_register", lambda app, name, work: tasks.update({name: work}))
    worker.worker_app(IN_MEMORY, runtime)

    for term in (None, 1):
        monkeypatch.setattr(runtime, "term", lambda term=term: term)
        tasks[RESTORE_JOBS]()

    (cluster,) = given
    monkeypatch.setattr(runtime, "term", lambda: 2)
    with pytest.raises(Fenced):
        cluster.create(JOB, {})
