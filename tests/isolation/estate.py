"""One of everything that a tenant can have. Every name starts with the tenant's mark, and none holds another."""

import secrets
import time
from datetime import UTC, date, datetime, timedelta

from django.utils import timezone

from controlplane.cluster.timestamps import timestamp
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobState, Queue, Reservation
from controlplane.db.notices.outbox import delivery
from controlplane.db.usage.models import JobRecord, JobWait, LedgerAccount, LedgerSave, PodRun, Price
from controlplane.db.usage.records import record_of
from controlplane.selectors.workloads.why import why_job
from controlplane.services.accounts import tokens
from controlplane.services.credentials import LINK_LIFETIME, digest_of
from controlplane.services.sharing import namespace_queues, queues
from controlplane.services.tenancy import members, quota_requests, quotas, tenants
from controlplane.services.tenancy.webhooks import create_webhook
from controlplane.services.time.reservation_requests import ask_for_reservation
from controlplane.services.time.reservations import create_reservation
from controlplane.services.workloads import jobs
from scheduler.manifests.kinds import EVENT, JOB, NAMESPACE_QUEUE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GPU, GROUP_NAME, MAX_RUNTIME
from scheduler.reasons.causes import Cause, CauseCode, NodeCount
from scheduler.reasons.nodes import NodesUnfit
from tests.support import drains
from tests.support.submissions import job_document, pod_document, pod_spec, task
from tests.support.waiting import eventually

NODE_NAME = "node-1"
_NAMES = (
    *("tenant", "idle_tenant", "namespace", "owner", "member", "colleague"),
    *("quota", "side_quota", "spare_quota", "closed_quota", "subqueue", "closed_subqueue", "job", "suspended_job"),
    *("hero", "reservation", "past_job"),
)
_IDS = ("request", "reservation_request", "invitation", "token", "webhook", "past_job_uid")
_VERSIONS = ("tenant_version", "quota_version", "spare_quota_version", "subqueue_version", "remedy_version")
_SECRETS = ("secret", "sign_in_secret")
_GPUS = {"limits": {GPU: "1"}}


def made_up(mark):
    """The names that `build` gives, without the things."""
    names = {name: f"{mark}-{name.replace('_', '-')}" for name in _NAMES}
    return names | dict.fromkeys((*_IDS, *_VERSIONS), "987654321") | dict.fromkeys(_SECRETS, "made-up")


def build(mark, admin, cluster):
    """Through the services, with the controllers running. Gives what each `{placeholder}` of a probe stands for."""
    names = made_up(mark)
    owner, member, colleague = (User.objects.create_user(names[each]) for each in ("owner", "member", "colleague"))
    for name, namespace in ((names["tenant"], names["namespace"]), (names["idle_tenant"], f"{mark}-unused")):
        settings = {"display_name": f"{mark} title", "namespaces": [namespace], "groups": [f"{mark}-group"]}
        tenants.create_tenant(actor=admin, name=name, settings=settings)
        members.add_member(actor=admin, tenant=name, username=owner.username, role="owner")
    for user in (member, colleague):
        members.add_member(actor=admin, tenant=names["tenant"], username=user.username)
    names["sign_in_secret"] = secrets.token_hex()
    colleague.sign_in_links.create(digest=digest_of(names["sign_in_secret"]), expires_at=timezone.now() + LINK_LIFETIME)
    _build_queues(names, admin, owner, cluster)
    _build_jobs(names, member, cluster)
    _book_usage(names)
    invitation, names["secret"] = members.invite_member(actor=owner, tenant=names["tenant"], note=f"{mark} friend")
    request = quota_requests.ask_for_quota(actor=owner, quota=names["quota"], reason=mark, capability={GPU: 12})
    token, _ = tokens.create_token(actor=member, name=f"{mark} script")
    webhook = create_webhook(actor=owner, tenant=names["tenant"], url=f"https://hooks.example/{mark}")
    delivery(webhook, "job.started", "1", timezone.now(), Job.objects.filter(name=names["job"]).first()).save()
    _reserve(names, admin, owner)
    names["webhook"] = str(webhook.pk)
    return names | {"request": str(request.pk), "invitation": str(invitation.pk), "token": str(token.pk)}


def build_shared(admin):
    """What belongs to no tenant."""
    LedgerSave.objects.create(id=1, at=timezone.now(), half_life=3600, flush_interval=30)
    price = Price.objects.create(gpu_model="L4", valid_from=date(2020, 1, 1), per_hour=2)
    queue = queues.create_queue(actor=admin, name="common", settings={})
    return {"shared_price": str(price.pk), "shared_queue": queue.name}


def versions(names):
    """Once the mirror and the snapshot have caught up. A remedy's id is the version of it that was seen."""
    rows = {each: Queue.objects.get(name=names[each]) for each in ("quota", "spare_quota", "subqueue")}
    member, job = User.objects.get(username=names["member"]), Job.objects.get(name=names["suspended_job"])
    remedy = next(each for each in why_job(actor=member, job=job).remedies if each.action == "apply")
    others = {"tenant_version": "1", "remedy_version": remedy.id}
    return {f"{each}_version": row.resource_version for each, row in rows.items()} | others


def tell_of(names, other, cluster):
    """Gives a job a reason and an event that name the `other` tenant's things, as the engine's can."""
    job, taint = Job.objects.get(name=names["job"]), f"kept-for={other['quota']}:NoSchedule"
    cause = Cause(CauseCode.TAINT, label=taint)
    reason = NodesUnfit(needed=2, fit=0, request={GPU: 1}, nodes=1, causes=(NodeCount(cause, 1),))
    job.state, job.gpus_pending, job.reasons = JobState.WAITING, 2, [reason.as_data()]
    job.reason_code, job.reason_title, job.reason_summary = reason.code, reason.title, reason.summary
    job.save()
    theirs = [{"namespace": other["namespace"], "name": other["job"], "group": other["job"], "queue": other["quota"]}]
    Reservation.objects.update(jobs_in_the_way=[each | {"pods": 1, "thousandths": 1000} for each in theirs])
    message = f"Evicted for {other['namespace']}/{other['job']} of queue {other['quota']}."
    record_of(job).save()
    evicted = {"kind": "evicted", "at": time.time(), "pod": "a", "pods": {"a": "1"}, "detail": message}
    JobRecord.objects.filter(namespace=job.namespace).update(setbacks=[evicted])
    about = {"kind": POD_GROUP.name, "namespace": job.namespace, "name": job.group}
    event = {"involvedObject": about, "reason": "Evicted", "message": message, "lastTimestamp": timestamp()}
    cluster.create(EVENT, {"metadata": {"namespace": job.namespace, "name": "evicted"}} | event)


def drain_for(names, other):
    """Makes heroes of two jobs: one with a drain under way, and one whose victim, now and before, is the `other`'s."""
    victim = drains.victim(other["job"], namespace=other["namespace"], queue=other["quota"])
    resting = drains.report(
        "cooling-off", attempts=1, choices=(drains.choice("rack-1"), drains.choice("rack-3", victim))
    )
    for name, report in ((names["job"], resting), (names["hero"], drains.report("evicting", domain="rack-2"))):
        assert Job.objects.filter(name=name).update(**drains.columns(report)) == 1, f"The mirror has no {name}."
    message = f"Evicting {other['namespace']}/{other['job']}."
    drains.past_row(names["job"], victim, namespace=names["namespace"], tenant=names["tenant"], message=message)


def _build_queues(names, admin, owner, cluster):
    def reaches(kind, namespace, name, state):
        eventually(lambda: cluster.get(kind, namespace, name).get("status", {}).get("state") == state)

    namespace, amounts = names["namespace"], {"capability": {GPU: 8}, "deserved": {GPU: 4}}
    for quota in ("quota", "side_quota", "spare_quota", "closed_quota"):
        quotas.create_quota(actor=admin, tenant=names["tenant"], name=names[quota], settings=amounts)
        reaches(QUEUE, "", names[quota], "Open")
    queues.close_queue(actor=admin, name=names["closed_quota"])
    reaches(QUEUE, "", names["closed_quota"], "Closed")
    for name, parent in ((names["subqueue"], "quota"), (names["closed_subqueue"], "side_quota")):
        settings = {"parent": f"cluster/{names[parent]}"}
        namespace_queues.create_namespace_queue(actor=owner, namespace=namespace, name=name, settings=settings)
        reaches(NAMESPACE_QUEUE, namespace, name, "Open")
    namespace_queues.close_namespace_queue(actor=owner, namespace=namespace, name=names["closed_subqueue"])
    reaches(NAMESPACE_QUEUE, namespace, names["closed_subqueue"], "Closed")


def _build_jobs(names, member, cluster):
    namespace = names["namespace"]
    for name in (names["past_job"], names["job"], names["suspended_job"]):
        work = task(spec=pod_spec(_GPUS))
        metadata = {"namespace": namespace, "annotations": {MAX_RUNTIME: "1d"}}
        job = job_document(work, name=name, metadata=metadata, queue=f"namespace/{names['subqueue']}")
        made = jobs.submit_job(actor=member, documents=[job])
    names["past_job_uid"] = Job.objects.get(name=names["past_job"]).uid
    jobs.delete_job(actor=member, namespace=namespace, name=names["past_job"])
    jobs.suspend_job(actor=member, namespace=namespace, name=names["suspended_job"])
    eventually(lambda: cluster.get(JOB, namespace, made.row.name)["status"]["state"]["phase"] == "Aborted")
    group = f"{names['job']}-{Job.objects.get(name=names['job']).uid}"
    eventually(lambda: cluster.list(POD_GROUP, namespace, fields={"metadata.name": group}).items)
    hero = {"metadata": {"namespace": namespace, "name": names["hero"]}, "spec": {"queue": names["quota"]}}
    cluster.create(POD_GROUP, hero)
    ours = pod_document(f"{names['job']}-extra", {"namespace": namespace, "annotations": {GROUP_NAME: group}})
    foreign = pod_document(f"{namespace}-notebook", {"namespace": namespace}, schedulerName="default-scheduler")
    for pod in (ours, foreign):
        pod["spec"] |= {"nodeName": NODE_NAME, "containers": pod_spec(_GPUS)["containers"]}
        cluster.create(POD, pod)


def _reserve(names, admin, owner):
    """Far ahead, and each tenant in a year of its own."""

    def days(first):
        start = datetime(2100 + Reservation.objects.count(), 1, first, tzinfo=UTC)
        return {"nodes": [NODE_NAME], "start": start, "end": start + timedelta(days=1)}

    asked = ask_for_reservation(actor=owner, quota=names["quota"], reason=names["tenant"], settings=days(5))
    names["reservation_request"] = str(asked.pk)
    create_reservation(actor=admin, name=names["reservation"], settings=days(1) | {"queues": [names["quota"]]})


def _book_usage(names):
    now, place = int(time.time()), {"namespace": names["namespace"], "queue": names["quota"]}
    booked = place | {"uid": names["job"], "tenant": names["tenant"], "gpu_model": "H100", "started": now - 600}
    PodRun.objects.create(
        pod=f"{names['job']}-0", job=names["job"], node=NODE_NAME, thousandths=8000, ended=now, **booked
    )
    JobWait.objects.create(seconds=5, **booked)
    LedgerAccount.objects.create(resource=GPU, usage=4800, running=0, at=now, **place)
