import re

import pytest

from controlplane.db.mirror.models import HyperNode
from tests.support.mirror import job_row, node_row, queue_row

SUGGEST = {"HX-Request": "true"}


def hits(browser, text):
    """Each suggestion's name and address."""
    page = browser.get("/search/", {"q": text}, headers=SUGGEST).text
    return [(name, url) for url, name in re.findall(r'<a class="item" href="([^"]+)">.*?<span>(.*?)</span>', page)]


@pytest.fixture
def named(cast):
    for tenant in ("vision", "speech"):
        queue_row(tenant, tenant=tenant)
        job_row(f"{tenant}-train", namespace=tenant, tenant=tenant, queue=tenant)
    node_row("vision-node")
    HyperNode.objects.create(key="vision-rack", name="vision-rack", tier=1, nodes=["vision-node"])


def test_every_kind_is_found_and_leads_to_its_page(named, viewer):
    assert hits(viewer, " VISION ") == [
        ("Vision", "/tenants/vision/"),
        ("vision", "/queues/#queue-vision"),
        ("vision-train", "/jobs/vision/vision-train/"),
        ("vision-rack", "/topology/?at=vision-rack"),
        ("vision-node", "/topology/?q=vision-node"),
    ]


def test_a_tenant_finds_only_its_own(named, cast):
    member = cast.browser("member")

    assert [name for name, _ in hits(member, "train")] == ["vision-train"]
    assert hits(member, "speech") == hits(cast.browser("outsider"), "vision") == []


def test_a_whole_name_comes_first_then_live_jobs_and_the_rest_are_a_link_away(viewer):
    job_row("train", age=900, state="succeeded")
    job_row("train-ended", state="failed")
    job_row("train-live", age=60)
    for number in range(3):
        job_row(f"pretrain-{number}")

    assert [name for name, _ in hits(viewer, "train")][:3] == ["train", "train-live", "train-ended"]
    assert 'href="/jobs/?q=train">All jobs' in viewer.get("/search/?q=train", headers=SUGGEST).text
    assert viewer.get("/search/?q=train").text.count("pretrain-") == 6


def test_the_only_match_is_opened(named, viewer):
    assert viewer.get("/search/?q=speech/speech-tr").url == "/jobs/speech/speech-train/"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("", "Type in the box", id="nothing"),
        pytest.param("%", "Nothing matches", id="a wildcard is text"),
        pytest.param("/", "vision-train", id="a slash"),
        pytest.param("<b>", "“&lt;b&gt;”", id="markup is text"),
        pytest.param("a\0", "NUL character", id="a null"),
        pytest.param("a" * 400, "at most 317", id="too long"),
    ],
)
def test_odd_text_gets_a_plain_answer(named, viewer, text, words):
    assert words in viewer.get("/search/", {"q": text}).text
