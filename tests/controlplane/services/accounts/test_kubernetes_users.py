from controlplane.db.accounts.models import User
from controlplane.db.audit.models import AuditEntry
from controlplane.services.workloads.jobs import submit_job
from scheduler.manifests.kinds import JOB
from scheduler.manifests.names import USER
from tests.support.builders import volcano_job


def link(cast, user, name, by="admin"):
    fields = {"username": user.username, "role": user.role, "is_active": "on", "kubernetes_user": name}
    return cast.browser(by).post(f"/admin/accounts/user/{user.pk}/change/", fields)


def test_a_submitted_job_is_the_signed_in_users(cast, cluster):
    cast.onboard()

    def submit(name):
        metadata = {"name": name, "namespace": "vision", "annotations": {USER: "someone-else"}}
        job = volcano_job(name, queue="vision") | {"metadata": metadata}
        submit_job(actor=User.objects.get(pk=cast.admin.pk), documents=job)
        return cluster.get(JOB, "vision", name)["metadata"]["annotations"][USER]

    assert submit("before") == f"pumice:{cast.admin.username}"
    link(cast, cast.admin, "oidc:ana@example.com")
    assert submit("after") == "oidc:ana@example.com"


def test_only_an_admin_links_an_account_and_to_a_name_that_is_free(cast, cluster):
    cast.onboard()
    ana, bo = map(User.objects.create_user, ("ana2", "bo2"))

    link(cast, ana, "ana")
    link(cast, bo, "bo", by="owner")

    assert "Another account is linked" in link(cast, bo, "ana").text
    assert "not linked" in link(cast, bo, "pumice:cy").text
    assert [User.objects.get(pk=each.pk).workload_name for each in (ana, bo)] == ["ana", "pumice:bo2"]
    assert AuditEntry.objects.get(kind="User", name="ana2").after["kubernetes_user"] == "ana"
