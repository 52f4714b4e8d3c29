"""Every GET route, found from the URL configuration, so that a new one is covered too."""

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import transaction

from benchmarks.filled_site import Size, fill
from benchmarks.site_routes import Site
from controlplane.answers import desk
from controlplane.cluster.connection import use_cluster

SMALL = Size(nodes=32, jobs=30, pods=300, tenants=2, teams=2, runs=30, minutes=10)
LARGER = Size(nodes=48, jobs=70, pods=500, tenants=3, teams=3, runs=90, minutes=20)


def query_counts(size):
    with transaction.atomic():
        ContentType.objects.clear_cache()
        fill(size)
        counts = Site().query_counts(polls=False, engine=True)
        transaction.set_rollback(True)
    return counts


@pytest.mark.long
@pytest.mark.django_db
def test_no_route_takes_more_queries_for_more_rows(sandbox, monkeypatch):
    monkeypatch.setattr(desk, "ANSWER_LIFETIME_S", 0)
    use_cluster(sandbox)
    try:
        small, larger = query_counts(SMALL), query_counts(LARGER)
    finally:
        use_cluster(None)

    assert {"/", "/usage/", "/api/v1/jobs/", "/admin/tenants/quota/"} <= {route.path for route in small}
    pairs = zip(small.items(), larger.values(), strict=True)
    assert [(route, before, after) for (route, before), after in pairs if before != after] == []
