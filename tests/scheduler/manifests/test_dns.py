import pytest

from scheduler.manifests.dns import is_dns_label, is_dns_subdomain


@pytest.mark.parametrize(
    ("name", "label", "subdomain"),
    [
        ("a-1", True, True),
        ("a" * 63, True, True),
        ("a" * 64, False, True),
        ("a.b", False, True),
        ("a" * 253, False, True),
        ("a" * 254, False, False),
        *((wrong, False, False) for wrong in ("", "A", "-a", "a-", "a..b", "a.-b", "a_b", "a\n")),
    ],
)
def test_names(name, label, subdomain):
    assert (is_dns_label(name), is_dns_subdomain(name)) == (label, subdomain)
