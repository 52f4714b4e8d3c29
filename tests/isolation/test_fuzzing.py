"""schemathesis calls every operation of the OpenAPI schema, in this process, with valid and invalid input."""

import os

import pytest
import schemathesis
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

#: Of each operation. Raise it for a longer search.
EXAMPLES = int(os.environ.get("PUMICE_FUZZ_EXAMPLES", "8"))

#: What `{name}` or `{id}` stands for under each resource.
_KEYS = {
    "tenants": "tenant",
    "quotas": "quota",
    "queues": "quota",
    "namespace-queues": "subqueue",
    "jobs": "job",
    "quota-requests": "request",
    "reservations": "reservation",
    "reservation-requests": "reservation_request",
    "invitations": "invitation",
    "tokens": "token",
    "prices": "shared_price",
}


def aim(case, names):
    """Random names find nothing, so this puts in real ones: the rest of the input then reaches the services."""
    key = _KEYS.get(case.path.split("/")[3], "")
    real = {field: names[field] for field in ("tenant", "namespace", "quota", "secret")}
    real |= {"username": names["member"], "resource_version": names.get(f"{key}_version", "1")}
    in_path = real | {"name": names.get(key, "node-1"), "id": names.get(key), "uid": names["past_job_uid"]}
    case.path_parameters = {field: in_path[field] for field in case.path_parameters or {}}
    if isinstance(case.body, dict):
        case.body |= {field: real[field] for field in case.body if field in real}


def fuzz(world, operation):
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(cases, st.sampled_from(["admin", "victim's owner"]), st.sampled_from([True, False]))
    def run(case, who, aimed):
        if aimed:
            aim(case, world.victim)
        with world.restoring():
            checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
            case.call_and_validate(headers=world.headers[who], checks=checks)

    run()


@pytest.mark.long
def test_no_input_causes_a_server_error_or_an_answer_outside_the_schema(world, subtests, request):
    # As Django's own test client does: closing the connection would end the test's transaction.
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
        request.addfinalizer(lambda signal=signal: signal.connect(close_old_connections))
    schema = schemathesis.openapi.from_wsgi("/api/schema/?format=json", WSGIHandler())
    schema.config.generation.update(with_security_parameters=False)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert operations
    for operation in operations:
        with subtests.test(operation.label):
            fuzz(world, operation)
