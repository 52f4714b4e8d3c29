import pytest

from controlplane.db.accounts.models import Role, User
from controlplane.services.accounts.users import save_user
from controlplane.services.errors import WrongState

USERS = "/admin/accounts/user/"


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("{}/change/", {"username": "admin", "role": "viewer", "is_active": "on"}),
        ("{}/change/", {"username": "admin", "role": "admin"}),
        ("{}/delete/", {"post": "yes"}),
        ("", {"action": "delete_selected", "post": "yes"}),
    ],
)
def test_an_admin_goes_only_while_another_stays(cast, path, form):
    browser, path = cast.browser("admin"), USERS + path.format(cast.admin.pk)
    form |= {"_selected_action": [cast.admin.pk, cast.outsider.pk]}
    other = User.objects.create(username="other", role=Role.ADMIN, is_active=False)
    before = list(User.objects.order_by("pk").values())

    assert "admin is the only admin" in browser.post(path, form, follow=True).text
    assert list(User.objects.order_by("pk").values()) == before

    User.objects.filter(pk=other.pk).update(is_active=True)
    assert browser.post(path, form).status_code == 302
    assert [each for each in User.objects.all() if each.is_admin] == [other]


def test_all_admins_cannot_go_at_once(cast):
    other = User.objects.create(username="other", role=Role.ADMIN)
    form = {"action": "delete_selected", "post": "yes", "_selected_action": [cast.admin.pk, other.pk]}
    assert "Nobody was deleted" in cast.browser("admin").post(USERS, form, follow=True).text
    assert User.objects.filter(role=Role.ADMIN).count() == 2


def test_the_service_refuses_by_itself(cast):
    demoted = User.objects.get(pk=cast.admin.pk)
    demoted.role = Role.VIEWER
    with pytest.raises(WrongState):
        save_user(actor=cast.admin, user=demoted)
