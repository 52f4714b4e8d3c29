"""Checks a page with axe-core, which `make tools` installs. Pumice never serves it."""

import os
from functools import cache
from pathlib import Path

_RUN = """async ([rules, exclude]) => {
    const only = rules ? { runOnly: rules } : {};
    // A colour that is still on its way from the other theme would be judged as it is.
    for (const each of document.getAnimations()) if (each instanceof CSSTransition) each.finish();
    // Preloading fetches the stylesheets again, for rules that nothing here needs.
    const { violations } = await axe.run({ exclude }, { preload: false, resultTypes: ["violations"], ...only });
    return violations
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .flatMap(({ id, nodes }) => nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`));
}"""


@cache
def _source():
    tools = Path(os.environ.get("KUBE_BIN", Path.home() / ".cache/pumice/tools/bin")).parent
    script = tools / "node_modules/axe-core/axe.min.js"
    assert script.exists(), f"{script} is missing; run `make tools`"
    return script.read_text()


def serious_faults(page, rules=None, *, without=()):
    """By every rule, or only by these. The script goes in through the debugger, so the page's policy stays in force."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {_source()} }}")
    return page.evaluate(_RUN, [rules, list(without)])
