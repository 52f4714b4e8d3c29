import pytest

from controlplane.admission.guards.pods import LEASE_NAME
from controlplane.admission.guards.policies import GUARDS
from controlplane.admission.guards.unplaced import stand_ins
from controlplane.admission.registration import CONFIGURATION_NAME
from controlplane.admission.tls.vaults import SECRET_NAME
from controlplane.cluster.kubernetes.transport import error_from
from controlplane.cluster.rights import ADMISSION, HYPERNODES, OBSERVER, RIGHTS, WEB, WORKER
from controlplane.runtime.roles import ROLES
from controlplane.services.tenancy.tenant_manifests import Terms, grant
from scheduler.job_queueing.built_in import BUILT_IN
from scheduler.manifests.kinds import KINDS, ROLE
from scheduler.plugins.deviceshare.settings import DeviceSettings


def verbs(role, group, resource, name=""):
    rules = (rule for rule in RIGHTS[role] if rule.group == group and resource in rule.resources)
    return {verb for rule in rules if name in rule.names or not rule.names for verb in rule.verbs}


def test_web_holds_every_right_that_it_grants_to_tenants():
    for rule in grant(Terms("vision"), "vision")[ROLE]["rules"]:
        for resource in rule["resources"]:
            assert verbs(WEB, *rule["apiGroups"], resource) >= set(rule["verbs"])


def test_every_kind_of_the_api_is_granted_to_some_role():
    granted = {(rule.group, each) for rules in RIGHTS.values() for rule in rules for each in rule.resources}
    ungranted = [kind for kind in KINDS if (kind.group, kind.plural) not in granted]

    assert [kind.name for kind in ungranted if not kind.derived] == []


def test_the_worker_may_queue_every_built_in_kind_of_job():
    for kind in BUILT_IN:
        assert verbs(WORKER, kind.group, f"{kind.name.lower()}s") >= {"list", "watch", "patch"}


def test_the_names_are_those_that_the_code_uses():
    def names(*roles):
        return {name for role in roles for rule in RIGHTS[role] for name in rule.names}

    assert names(ADMISSION) == {
        CONFIGURATION_NAME,
        SECRET_NAME,
        LEASE_NAME,
        *(each.policy_name for each in (*GUARDS, *stand_ins())),
    }
    assert names(WORKER, HYPERNODES) == {"volcano", *(f"pumice-{role}" for role in ROLES)}
    assert DeviceSettings().config_map[1] in names(OBSERVER)


@pytest.mark.parametrize("resource", ["validatingadmissionpolicies", "validatingadmissionpolicybindings"])
def test_admission_may_find_and_delete_the_policies_that_stood_in_for_it(resource):
    for each in stand_ins():
        assert verbs(ADMISSION, "admissionregistration.k8s.io", resource, each.policy_name) == {"get", "delete"}


@pytest.mark.parametrize("role", [WEB, HYPERNODES, ADMISSION, OBSERVER])
def test_only_the_worker_reaches_other_secrets_or_makes_pods(role):
    assert not verbs(role, "", "secrets")
    assert verbs(role, "", "pods") <= {"get", "list", "watch"}


def test_no_role_may_read_or_change_others_secrets():
    assert {verb for role in RIGHTS for verb in verbs(role, "", "secrets")} == {"create", "delete"}


def test_a_denied_right_is_logged_once_and_a_quotas_refusal_never(caplog):
    denial = 'User \\"ann\\" cannot create resource \\"events\\" in API group \\"\\"'
    for message in (f"{denial} in the namespace a", f"{denial} in the namespace b", "exceeded quota: gpus"):
        error_from(f'{{"message": "forbidden: {message}"}}'.encode(), 403)

    assert caplog.messages == ['A right is missing: User "ann" cannot create resource "events" in API group ""']
