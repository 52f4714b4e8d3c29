import pytest

from controlplane.inputs.documents import InputError, parse_documents

TEXT = "a: 1\nwhen: 2026-01-01\n---\nb: [é]\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        f"---\n# nothing\n---\n{TEXT}---\n".encode(),
        TEXT.replace("---", "\ufeff---").encode(),
        '{"a": 1, "when": "2026-01-01"}\n{"b": ["é"]}\n'.encode("utf-8-sig"),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(data):
    assert parse_documents(data) == [{"a": 1, "when": "2026-01-01"}, {"b": ["é"]}]


def test_anchors_and_merges_work():
    assert parse_documents(b"- &x {a: 1, b: 2}\n- {<<: *x, b: 3}") == [[{"a": 1, "b": 2}, {"a": 1, "b": 3}]]


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 10}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a: 1\nb: [\n", "line 3"),
        (b"a:\n\tb: 1", "line 2.*tabs"),
        (b"a: caf\xe9", "line 1: this is not UTF-8"),
        (b"a: \x00", "not valid YAML"),
        (b"kind: A\nkind: B", "line 2: the key 'kind' is given twice; put a line with ---"),
        (b"a: !!python/object:os.system x", "line 1"),
        (b"[" * 100_000, "nest"),
        (b"[" * 200 + b"]" * 200, "nested more than 100"),
        (b"a: &a [*a]", "inside its own anchor"),
        (LAUGHS.encode(), "aliases expand"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_text_is_refused_by_line_and_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_documents(data)
