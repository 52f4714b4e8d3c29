"""A tenant's owner divides its quota in a real browser."""

import pytest
from playwright.sync_api import expect

from controlplane.services.sharing.namespace_queues import create_namespace_queue, update_namespace_queue
from scheduler.manifests.kinds import NAMESPACE_QUEUE
from scheduler.manifests.names import GPU
from tests.support.browser import browser_page
from tests.support.cast import cast, cluster  # noqa: F401
from tests.support.teams import teams  # noqa: F401

pytestmark = pytest.mark.real


def test_the_room_follows_the_parent_and_two_edits_are_merged(live_server, teams, sandbox, monkeypatch):  # noqa: F811
    # Playwright runs an event loop in this thread, in which Django refuses queries unless told otherwise.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    owner = {"actor": teams.owner, "namespace": "vision"}
    create_namespace_queue(name="lab", settings={"deserved": {GPU: 12}}, **owner)
    train = create_namespace_queue(name="train", settings={"parent": "lab", "deserved": {GPU: 5}}, **owner)
    cookies = [{"name": k, "value": v.value, "url": live_server.url} for k, v in teams.browser("owner").cookies.items()]

    with browser_page(base_url=live_server.url) as (page, _):
        page.context.add_cookies(cookies)
        page.goto("/queues/")
        page.get_by_role("link", name="New NamespaceQueue").click()
        page.get_by_label("Name", exact=True).fill("eval")
        page.get_by_label("Parent").select_option("lab")
        expect(page.locator("#room")).to_contain_text("7 of 12 left")
        page.get_by_label("Parent").select_option("train")
        expect(page.locator("#room")).to_contain_text("5 of 5 left")
        page.get_by_role("button", name="Create queue").click()

        page.get_by_role("link", name="Edit vision/train").click()
        page.get_by_label("Capability").first.fill("10")
        theirs = {"priority": 3, "reclaimable": False}
        update_namespace_queue(name="train", settings=theirs, seen_version=train.resource_version, **owner)
        page.get_by_role("button", name="Save queue").click()
        expect(page.get_by_text("Priority: they changed 0 to 3.")).to_be_visible()
        page.get_by_role("button", name="Save queue").click()
        expect(page.get_by_text("Queue vision/train is saved.")).to_be_visible()

    assert sandbox.get(NAMESPACE_QUEUE, "vision", "eval")["spec"]["parent"] == "train"
    spec = sandbox.get(NAMESPACE_QUEUE, "vision", "train")["spec"]
    assert (spec["capability"], spec["priority"], spec["reclaimable"]) == ({GPU: "10"}, 3, False)
