from functools import reduce

import pytest

from scheduler.manifests.merging import MAX_DEPTH, difference, merged
from scheduler.manifests.meta import ManifestError


def test_a_patch_holds_only_the_differences_and_makes_the_new_of_the_old():
    old, new = {"same": 1, "gone": 1, "in": {"a": 1, "b": 1}}, {"same": 1, "in": {"a": 1, "c": [2]}}

    assert difference(old, new) == {"gone": None, "in": {"b": None, "c": [2]}}
    assert merged(old, difference(old, new)) == new


def test_a_list_is_replaced_whole_and_its_objects_lose_their_nulls():
    assert merged({"list": [1, 2]}, {"list": [{"a": 1, "b": None}]}) == {"list": [{"a": 1}]}


@pytest.mark.parametrize("wrap", [lambda inner: {"a": inner}, lambda inner: [inner]])
def test_nesting_has_a_limit(wrap):
    with pytest.raises(ManifestError, match="nested"):
        merged({}, reduce(lambda inner, _: wrap(inner), range(MAX_DEPTH + 1), 1))
