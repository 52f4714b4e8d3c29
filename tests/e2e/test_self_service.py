"""A team's first day, in a real browser against `pumice up`: nothing is put in place but two nodes."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from controlplane.sandbox import Sandbox
from scheduler.manifests.kinds import NODE
from scheduler.manifests.names import GPU_MODEL
from tests.support.browser import browser_page
from tests.support.builders import node
from tests.support.cast import PASSWORD
from tests.support.processes import PUMICE, Process
from tests.support.tools import free_port

pytestmark = pytest.mark.real

H100, A100 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB"


@pytest.fixture
def sign_in_link(tmp_path):
    with closing(Sandbox(tmp_path / "data" / "sandbox")) as cluster:
        for name, model in (("h100", H100), ("a100", A100)):
            cluster.create(NODE, node(name, gpus=8, labels={GPU_MODEL: model}))
    with Process([*PUMICE, "up", "--data-dir", tmp_path / "data", "--port", free_port()], tmp_path / "up.log") as up:
        up.until(lambda: "/sign-in/" in up.output)
        yield re.search(r"http://\S+/sign-in/\S+", up.output)[0]
        assert "Traceback" not in up.output, up.output


def fill(page, values):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(value)


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def arrives(locator, text):
    """By the page's own polling."""
    expect(locator).to_contain_text(text, timeout=60_000)


def test_a_team_is_onboarded_hits_its_quota_is_given_more_and_its_job_starts(sign_in_link):
    with browser_page() as (admin, complaints):
        owner = admin.context.browser.new_context().new_page()
        owner.on("console", lambda message: message.type == "error" and complaints.append(message.text))

        admin.goto(sign_in_link)
        press(admin, "Sign in without a password")
        press(admin, "Tenants", "link")
        press(admin, "Onboard a team", "link")
        fill(admin, {"Name": "optics", "Display name": "Optics", "Deserved of GPUs": "4", "Capability of GPUs": "4"})
        fill(admin, {"Capability of Memory": "64GB"})
        press(admin, "Onboard team")
        expect(admin.get_by_label("Capability of Memory")).to_have_accessible_description(re.compile("64Gi"))
        fill(admin, {"Capability of Memory": "64Gi"})
        press(admin, "Onboard team")

        owner.goto(admin.get_by_label("Invitation link").input_value())
        fill(owner, {"Username": "olga", "Password": PASSWORD, "Password again": PASSWORD})
        press(owner, "Create account and join")
        expect(owner.get_by_role("heading", level=1)).to_have_text("Optics")
        expect(owner.get_by_role("link", name="Tenants")).to_have_count(0)

        press(owner, "New NamespaceQueue", "link")
        expect(owner.locator("#room")).to_contain_text("4 of 4 left")
        fill(owner, {"Name": "lenses"})
        press(owner, "Create queue")
        press(owner, "Optics", "link")
        arrives(owner.locator("#queues"), "Ready")

        press(owner, "Submit job", "link")
        owner.get_by_label("Queue", exact=True).select_option("namespace/lenses")
        fill(owner, {"Name": "train", "Image": "busybox", "Replicas": "2", "GPUs": "4"})
        press(owner, "Dry run")
        expect(owner.get_by_text("The dry run passed")).to_be_visible()
        press(owner, "Submit job")
        arrives(owner.locator("#why"), "Queue quota")

        press(owner, "Ask for more quota", "link")
        expect(owner.get_by_label("Capability of GPUs")).to_have_value("8")
        fill(owner, {"Guarantee of GPUs": "2", "Reason": "Two nodes' worth for the first model."})
        press(owner, "Send request")
        expect(owner.get_by_text("It waits for an admin")).to_be_visible()

        press(admin, "Go to Optics", "link")
        press(admin, "Decide", "link")
        expect(admin.locator("#would-limit li", has_text="default").first).to_contain_text("16 → 14")
        press(admin, "Approve")
        expect(admin.get_by_text("The request of Optics is approved")).to_be_visible()

        arrives(owner.locator("#decision"), "Approved by admin")
        press(owner, "Jobs", "link")
        press(owner, "train", "link")
        arrives(owner.locator("#job-heading"), "Running")
        press(owner, "Audit", "link")
        expect(owner.locator("#audit")).to_contain_text("capability.nvidia.com/gpu: 4 → 8")


def test_an_owner_asks_for_more_h100s_is_approved_and_the_job_starts_on_them(sign_in_link):
    with browser_page() as (admin, complaints):
        owner = admin.context.browser.new_context().new_page()
        owner.on("console", lambda message: message.type == "error" and complaints.append(message.text))

        admin.goto(sign_in_link)
        press(admin, "Sign in without a password")
        press(admin, "Tenants", "link")
        press(admin, "Onboard a team", "link")
        fill(admin, {"Name": "optics", "Display name": "Optics", f"Capability of {H100}": "4"})
        press(admin, "Onboard team")
        owner.goto(admin.get_by_label("Invitation link").input_value())
        fill(owner, {"Username": "optics-lead", "Password": PASSWORD, "Password again": PASSWORD})
        press(owner, "Create account and join")

        press(owner, "Submit job", "link")
        expect(owner.get_by_label("GPU model").get_by_role("option")).to_have_text(["Any", A100, H100])
        owner.get_by_label("GPU model").select_option(H100)
        fill(owner, {"Name": "train", "Image": "busybox", "Replicas": "2", "GPUs": "4"})
        press(owner, "Submit job")
        arrives(owner.locator("#why"), "Queue quota")
        arrives(owner.locator("#why"), H100)

        press(owner, "Ask for more quota", "link")
        expect(owner.get_by_label(f"Capability of {H100}")).to_have_value("8")
        expect(owner.get_by_label(f"Capability of {A100}")).to_have_accessible_description("Now: 0")
        fill(owner, {"Reason": "One whole node for the first model."})
        press(owner, "Send request")

        press(admin, "Go to Optics", "link")
        press(admin, "Decide", "link")
        expect(admin.locator("#would-limit li", has_text=H100).first).to_contain_text("4 → 8")
        press(admin, "Approve")

        arrives(owner.locator("#decision"), "Approved by admin")
        press(owner, "Jobs", "link")
        press(owner, "train", "link")
        arrives(owner.locator("#job-heading"), "Running")
        expect(owner.locator("#pods").get_by_role("row").filter(has_text="h100")).to_have_count(2, timeout=30_000)
        press(owner, "Audit", "link")
        expect(owner.locator("#audit")).to_contain_text(f"capability of {H100}: 4 → 8")
