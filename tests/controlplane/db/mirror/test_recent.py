from controlplane.db.mirror.recent import MOST_KEPT, Recent


def test_equal_values_are_worked_out_once_until_others_push_them_out():
    worked = []
    size = Recent(lambda value: worked.append(value) or len(value))

    assert [size({"a": 1}), size({"a": 1, "b": 2}), size({"a": 1})] == [1, 2, 1]
    assert len(worked) == 2

    for number in range(MOST_KEPT):
        size({"other": number})
    size({"a": 1})
    assert worked.count({"a": 1}) == 2
