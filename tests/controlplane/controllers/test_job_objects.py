import json
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_public_key

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Refused
from controlplane.controllers.job_objects import SECRET_CLAIM, WATCHED_KINDS, JobObjects
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kinds import CONFIG_MAP, JOB, NETWORK_POLICY, PERSISTENT_VOLUME_CLAIM, SECRET, SERVICE
from scheduler.manifests.volcano.batch import Job
from scheduler.workloads.inheritance import owned_by
from scheduler.workloads.jobs import with_defaults
from tests.support.submissions import job_document, task
from tests.support.waiting import eventually

PLUGINS = {"svc": [], "ssh": [], "hcclrank": []}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
VOLUMES = [{"mountPath": "/data", "volumeClaim": CLAIM}]


class Keeper:
    """JobObjects on a sandbox, with a record of its calls and of the Jobs that it wakes."""

    def __init__(self, sandbox):
        self.sandbox, self.cache, self.calls, self.woken = sandbox, Cache(sandbox), [], []
        self.objects = JobObjects(self, self.cache, self.woken.append)
        assert self.cache.wait_synced(10)

    def __getattr__(self, call):
        self.calls.append(call)
        return getattr(self.sandbox, call)

    def submit(self, **spec):
        job = with_defaults(convert(self.sandbox.create(JOB, job_document(**spec)), Job))
        eventually(lambda: self.cache.store(JOB).get(job.key))
        return self.claim(job) if self.objects.may_claim_secret(job) else job

    def claim(self, job):
        merge = {"status": {"controlledResources": SECRET_CLAIM}}
        return with_defaults(convert(self.sandbox.patch(JOB, "default", job.metadata.name, merge, status=True), Job))

    def stored(self, *kinds):
        return [json.loads(bytes(item)) for kind in kinds for item in self.sandbox.list(kind).items]

    def await_cached(self, count):
        eventually(lambda: sum(len(store.all()) for store in self.objects.stores) == count)


@pytest.fixture
def keeper(sandbox):
    keeper = Keeper(sandbox)
    yield keeper
    keeper.objects.close()
    keeper.cache.stop()


def test_objects_are_made_once_and_no_secret_is_read(keeper):
    job = keeper.submit(plugins=PLUGINS, volumes=VOLUMES)

    assert keeper.objects.ensure(job) == keeper.objects.ensure(job) == ""
    assert len(keeper.stored(SECRET, PERSISTENT_VOLUME_CLAIM, *WATCHED_KINDS)) == 5
    keeper.await_cached(4)
    keeper.calls.clear()

    assert keeper.objects.ensure(job) == ""
    assert keeper.calls == ["create"]
    [claim] = (each["metadata"]["name"] for each in keeper.stored(PERSISTENT_VOLUME_CLAIM))
    expected = {"plugin-svc": "svc", "plugin-ssh": "ssh", f"volume-pvc-{claim}": claim}
    assert keeper.objects.controlled_resources(job) == expected


def test_scaling_changes_the_hosts_and_keeps_the_key(keeper):
    job = keeper.submit(plugins=PLUGINS)
    keeper.objects.ensure(job)
    [before] = keeper.stored(SECRET)
    scaled = keeper.sandbox.patch(JOB, "default", "train", {"spec": {"tasks": [task(replicas=3)]}})

    keeper.objects.ensure(convert(scaled, Job))

    config_map, secret = keeper.stored(CONFIG_MAP, SECRET)
    files = {name: b64decode(text) for name, text in secret["data"].items()}
    assert config_map["data"]["VC_WORK_NUM"] == "3"
    assert b"Host train-work-* !*.*\n  HostName %h.train\n" in files["config"]
    assert secret["data"]["id_rsa"] == before["data"]["id_rsa"]
    assert load_pem_private_key(files["id_rsa"], None).public_key() == load_ssh_public_key(files["authorized_keys"])


def test_a_secret_that_volcano_made_for_the_job_keeps_its_key(keeper):
    job = keeper.submit(plugins={"ssh": []})
    metadata = {"namespace": "default", "name": "train-ssh", "ownerReferences": [plain(owned_by(job))]}
    keeper.sandbox.create(SECRET, {"metadata": metadata, "data": {"id_rsa": "b2xk"}})

    assert keeper.objects.ensure(job) == ""

    assert keeper.stored(SECRET)[0]["data"]["id_rsa"] == "b2xk"


def test_a_secret_that_fills_its_quota_holds_nothing_up(keeper, monkeypatch):
    job = keeper.submit(plugins={"ssh": []})
    keeper.objects.ensure(job)

    def refuse(*arguments, **options):
        raise Refused(403, 'secrets "train-ssh" is forbidden: exceeded quota: few')

    monkeypatch.setattr(keeper.sandbox, "create", refuse)

    assert keeper.objects.ensure(job) == ""


def test_a_deleted_secret_is_made_again(keeper):
    job = keeper.submit(plugins={"ssh": []})
    keeper.objects.ensure(job)
    keeper.sandbox.delete(SECRET, "default", "train-ssh")

    assert keeper.objects.ensure(job) == ""
    assert len(keeper.stored(SECRET)) == 1


def test_removal_spares_claims_and_may_be_repeated(keeper):
    job = keeper.submit(plugins=PLUGINS, volumes=VOLUMES)
    keeper.objects.ensure(job)
    keeper.await_cached(4)

    keeper.objects.remove(job)
    keeper.objects.remove(job)

    assert keeper.stored(SECRET, *WATCHED_KINDS) == []
    assert len(keeper.stored(PERSISTENT_VOLUME_CLAIM)) == 1


@pytest.mark.parametrize("labels", [{}, {"pumice.dev/job": "train"}])
@pytest.mark.parametrize(
    ("kind", "name"), [(SERVICE, "train"), (NETWORK_POLICY, "train"), (CONFIG_MAP, "train-svc"), (SECRET, "train-ssh")]
)
def test_a_strangers_object_is_never_changed_or_deleted(keeper, kind, name, labels):
    theirs = keeper.sandbox.create(kind, {"metadata": {"namespace": "default", "name": name, "labels": labels}})
    keeper.await_cached(len(labels) if kind in WATCHED_KINDS else 0)
    job = keeper.submit(plugins=PLUGINS)

    assert f"{kind.name} {name} exists and is not this Job's" in keeper.objects.ensure(job)
    keeper.objects.remove(job)

    assert keeper.stored(kind) == [theirs]


def test_a_missing_claim_wakes_the_job_when_it_appears(keeper):
    job = keeper.submit(volumes=[{"mountPath": "/data", "volumeClaimName": "late"}])
    assert "late is not found" in keeper.objects.ensure(job)

    keeper.sandbox.create(
        PERSISTENT_VOLUME_CLAIM, {"metadata": {"namespace": "default", "name": "late"}, "spec": CLAIM}
    )

    eventually(lambda: keeper.woken == [job.key])
    assert keeper.objects.ensure(job) == ""


def test_a_deleted_object_wakes_the_job_and_is_made_again(keeper):
    job = keeper.submit(plugins={"svc": []})
    keeper.objects.ensure(job)
    eventually(lambda: len(keeper.woken) == 3)

    keeper.sandbox.delete(SERVICE, "default", "train")

    eventually(lambda: keeper.woken == [job.key] * 4)
    keeper.objects.ensure(job)
    assert len(keeper.stored(SERVICE)) == 1
