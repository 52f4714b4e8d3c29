import pytest
from prometheus_client import CollectorRegistry, Gauge

from controlplane.http.probes import Probes, no_site


@pytest.mark.parametrize(
    ("token", "path", "shown", "status"),
    [
        ("s3", "/metrics", "Bearer s3", "200"),
        ("s3", "/metrics", "", "401"),
        ("s3", "/metrics", "Bearer s\xe9", "401"),
        ("s3", "/readyz", "", "200"),
        ("", "/metrics", "", "200"),
    ],
)
def test_a_token_guards_the_metrics_and_not_the_probes(token, path, shown, status):
    Gauge("speech", "", registry=(registry := CollectorRegistry()))
    probes, statuses = Probes(list, metrics=registry, site=no_site, token=token), []
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": path, "HTTP_AUTHORIZATION": shown}

    body = b"".join(probes(request, lambda line, headers: statuses.append(line[:3])))

    assert statuses == [status]
    assert (b"speech" in body) == (path == "/metrics" and status == "200")
