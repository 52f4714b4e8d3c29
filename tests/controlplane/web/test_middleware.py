import gzip

import pytest
from django.templatetags.static import static


@pytest.mark.parametrize(
    "path", ["/admin/mirror/job/a%00/change/", "/admin/mirror/job/?queue=%00", "/jobs/?q=a%00", "/api/v1/jobs/a/%00/"]
)
def test_a_nul_reaches_no_query(cast, django_assert_num_queries, path):
    admin = cast.browser("admin")
    with django_assert_num_queries(0):
        response = admin.get(path)
    assert (response.status_code, "NUL" in response.text) == (400, True)


def test_static_files_are_hashed_compressed_and_kept(client):
    response = client.get(static("js/live.js"), headers={"Accept-Encoding": "gzip"})

    assert static("js/live.js") != "/static/js/live.js"
    assert "immutable" in response["Cache-Control"]
    assert b"startLive" in gzip.decompress(response.getvalue())
    assert b"startLive" in client.get(static("js/live.js")).getvalue()
