"""Holds the manual to the repository: its links, its reason codes and its worked examples."""

import importlib
import pkgutil
import re

import pytest
from click.testing import CliRunner

import controlplane.db.mirror.jobs  # noqa: F401  (it defines a reason too)
import scheduler
from controlplane.cli import main
from scheduler.explain.changes import base, editing, job
from scheduler.explain.changes.proposals import Proposer
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.framework import stages
from scheduler.plugins import PLUGINS
from scheduler.reasons import Reason, redaction
from tests.support.builders import NOW, config, flatten, gang, node, typed, volcano_job
from tests.support.paths import ROOT

DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS, *sorted((ROOT / "tests/acceptance").rglob("*.md"))]
SIMULATION = re.compile(r"```console\n\$ pumice (simulate .*?)\n(.*?)```", re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    words = (re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading).lower() for heading in headings)
    return {re.sub(r"[^\w\- ]", "", each).replace(" ", "-") for each in words}


def links(page):
    """Each relative link, with the file and the anchor that it names."""
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path if path else page).resolve(), anchor


def subclasses(parent):
    for child in parent.__subclasses__():
        yield child
        yield from subclasses(child)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    broken = [
        link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_readme_links_every_page():
    assert {page.resolve() for page in DOCS} - {file for _, file, _ in links(ROOT / "README.md")} == set()


def test_every_reason_code_has_a_row():
    for module in pkgutil.walk_packages(scheduler.__path__, "scheduler."):
        importlib.import_module(module.name)
    codes = {
        reason.__name__
        for reason in subclasses(Reason)
        if reason.__module__.startswith(("scheduler.", "controlplane.")) and reason.message is not Reason.message
    }
    first_cells = re.findall(r"^\|(.*?)\|", prose(ROOT / "docs/tasks/why-is-my-job-pending.md"), re.MULTILINE)

    assert {"QueueLimit", "HeldBack"} <= codes
    assert codes - set(re.findall(r"`(\w+)`", " ".join(first_cells))) == set()


@pytest.mark.parametrize(
    ("command", "shown"),
    [pytest.param(*example, id=example[0]) for page in DOCS for example in SIMULATION.findall(page.read_text())],
)
def test_a_worked_example_shows_what_the_command_prints(command, shown, monkeypatch):
    monkeypatch.chdir(ROOT)

    result = CliRunner().invoke(main, command.split())

    assert result.stdout.split() == shown.split()


def test_the_worked_plugin_passes_its_own_test(monkeypatch):
    plugin, test = re.findall(r"```python\n(.*?)```", (ROOT / "docs/develop/add-a-plugin.md").read_text(), re.DOTALL)
    names = {}
    exec(plugin + test, names)
    monkeypatch.setitem(PLUGINS, "interactive", names["Interactive"])

    names["test_an_interactive_job_goes_before_an_older_one"]()

    assert names["Interactive"].reads


@pytest.mark.parametrize("make", [gang, volcano_job])
def test_the_worked_reason_is_told_and_its_remedy_verified(make, monkeypatch):
    page = (ROOT / "docs/develop/add-a-reason.md").read_text()
    reason, plugin, _, _, change, _ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = vars(redaction) | vars(stages) | vars(editing) | vars(job) | {"__name__": __name__}
    exec(reason + plugin + change, names)
    monkeypatch.setitem(PLUGINS, "licence", names["Licence"])
    monkeypatch.setattr(base, "StepCode", str)
    monkeypatch.setattr(Proposer, "_for", lambda _, reason: [names["DropLicence"](reason.licence)])
    holder, waiter = gang("asr", namespace="speech", on=["n0"]), list(flatten([make("train", gpus=1)]))
    for each in (holder[0], waiter[0]):
        each["metadata"]["annotations"] = {"example.com/licence": "solver"}
    world = World(map(typed, flatten([node("n0", gpus=8), holder, waiter])), config(plugins=["gang", "licence"]), NOW)

    for redactor in (None, redaction.Redactor(frozenset({"default"}))):
        found = explain(world, world.find("default", "train"), redactor=redactor)

        assert f"`{found.reasons[0].message}`" in page
        assert ("speech" in found.reasons[0].message) == (redactor is None)
        assert [step.message for step in found.remedies[0].steps] == ["Run it without licence solver."]
