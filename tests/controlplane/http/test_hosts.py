import pytest

from controlplane.http.hosts import allowed_origins, refusal

ALLOWED = allowed_origins(["Hooks.example", " *.chat.example", "ci.example:8443", "http://[::1]:9000", ""])


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example",
        "https://HOOKS.example:443/a?b=c@d",
        "https://a.b.chat.example/",
        "https://ci.example:8443/",
        "http://[::1]:9000/",
    ],
)
def test_an_allowed_address_passes_but_none_by_default(url):
    assert refusal(url, ALLOWED) == ""
    assert "is not allowed" in refusal(url, [])


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("http://hooks.example/", "http://hooks.example is not allowed"),
        ("https://hooks.example:8443/", "is not allowed"),
        ("https://hooks.example.other.example/", "is not allowed"),
        ("https://myhooks.example/", "is not allowed"),
        ("https://chat.example/", "is not allowed"),
        ("https://mychat.example/", "is not allowed"),
        ("https://other.example/?.chat.example", "is not allowed"),
        ("https://hooks.example@other.example/", "Leave out the user"),
        ("https://other.example\\.chat.example/", "Write it like"),
        ("https://other.example#.chat.example/", "Write it like"),
        ("https://*.chat.example/", "Write it like"),
        ("https://hooks.example/a\r\nHost: b", "Write it like"),
        ("https://hooks.example:99999/", "Write it like"),
        ("https://hooks.example:0/", "Write it like"),
        ("https://hööks.example/", "Write it like"),
        ("ftp://hooks.example/", "Write it like"),
        ("hooks.example", "Write it like"),
    ],
)
def test_any_other_is_refused_with_advice(url, advice):
    assert advice in refusal(url, ALLOWED)


@pytest.mark.parametrize("entry", ["*", "*.", "a.example/path", "ftp://a.example", "a b", "*.0.0.1", "a.*.example"])
def test_a_mistyped_entry_is_named(entry):
    with pytest.raises(ValueError, match="PUMICE_NOTIFY_HOSTS has"):
        allowed_origins([entry])
