"""What is written without a template escapes its text as a template would."""

from django import forms
from pytest_django.asserts import assertHTMLEqual

from dashboard.forms.filters import Picker
from dashboard.panels.bars import stacked_bar

NASTY = '"><script>&'


def test_a_picker_is_djangos_own_select():
    given = {"attrs": {"aria-label": NASTY}, "choices": [("", "Any"), ("a", "A"), (NASTY, NASTY)]}

    for chosen in ("", "a", NASTY):
        ours, theirs = (widget(**given).render("queue", chosen, {"id": "it"}) for widget in (Picker, forms.Select))
        assertHTMLEqual(ours, theirs)


def test_a_bars_label_stays_text():
    assert 'aria-label="&quot;&gt;&lt;script&gt;&amp;"' in stacked_bar({"free": 1}, scale=2, label=NASTY).svg
