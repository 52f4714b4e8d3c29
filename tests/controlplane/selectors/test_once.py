from controlplane.selectors.once import only_reading
from controlplane.selectors.scope import namespaces_of


def test_a_reading_looks_each_user_up_once(cast, django_assert_num_queries):
    with only_reading(), django_assert_num_queries(2):
        found = [namespaces_of(user) for user in (cast.member, cast.other_member) * 2]

    assert found == [["vision"], ["speech"]] * 2


def test_a_member_who_is_removed_loses_sight_at_the_next_request(cast):
    browser = cast.browser("member")
    assert browser.get("/tenants/vision/").status_code == 200

    cast.member.memberships.all().delete()

    assert browser.get("/tenants/vision/").status_code == 404
    assert namespaces_of(cast.member) == []
