"""A tenant's people, and joining by invitation."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from controlplane.db.tenants.models import Invitation, MemberRole
from controlplane.selectors.tenants import get_member, get_tenant, list_invitations, list_members
from controlplane.services.accounts.oidc import set_tenant_groups
from controlplane.services.permissions import may_own, require_owner
from controlplane.services.tenancy import members as services
from dashboard.forms.members import AddMemberForm, GroupsForm, InviteForm, RegisterForm
from dashboard.pages import PAGE_SIZE, PageRequest, announcing_refusal, confirm, or_404, posted, render_page


@never_cache
@or_404
def member_list(request: PageRequest, tenant: str) -> HttpResponse:
    actor, adding, mapping = request.user, "username" in request.POST, "owner_groups" in request.POST
    team = get_tenant(actor=actor, name=tenant)
    if request.method == "POST":
        require_owner(actor, team, "invite members")
    invite = InviteForm(None if adding or mapping else posted(request))
    add = AddMemberForm(posted(request) if adding else None, auto_id="add_%s")
    context: dict[str, Any] = {"tenant": team, "may_own": may_own(actor, team), "invite": invite, "add": add}
    if mapping or (settings.OIDC_ISSUER and actor.is_admin):
        mapped = {"owner_groups": team.owner_groups, "member_groups": team.member_groups}
        groups = context["groups"] = GroupsForm(posted(request) if mapping else None, initial=mapped)
        if groups.is_valid():
            with groups.showing_refusal():
                # A list that was left alone is not sent, since a name with a comma would come back as two.
                typed = {name: groups.cleaned_data[name] for name in mapped if groups.differs(name)}
                set_tenant_groups(actor=actor, tenant=tenant, **typed)
                messages.success(request, f"The groups of {team.title} are saved.")
                return redirect("members", tenant)
    if add.is_valid():
        with add.showing_refusal():
            member = services.add_member(actor=actor, tenant=tenant, **add.cleaned_data)
            messages.success(request, f"{member.user} has joined {team.title}.")
            return redirect("members", tenant)
    if invite.is_valid():
        with invite.showing_refusal():
            _, secret = services.invite_member(actor=actor, tenant=tenant, **invite.cleaned_data)
            context |= {"link": invitation_link(request, secret), "invite": InviteForm(None)}
    context["page"] = Paginator(list_members(actor=actor, tenant=tenant), PAGE_SIZE).get_page(request.GET.get("page"))
    context["invitations"] = list_invitations(actor=actor, tenant=tenant)
    context["days"] = services.INVITATION_LIFETIME.days
    return render_page(request, "tenants/members.html", context)


@require_POST
@or_404
def set_role(request: PageRequest, tenant: str) -> HttpResponse:
    team = get_tenant(actor=request.user, name=tenant)
    username, role = request.POST.get("username", ""), request.POST.get("role", "")
    with announcing_refusal(request):
        services.set_member_role(actor=request.user, tenant=tenant, username=username, role=role)
        what = "an owner" if role == MemberRole.OWNER else "a member"
        messages.success(request, f"{username} is now {what} of {team.title}.")
    return redirect("members", tenant)


@or_404
def remove_member(request: PageRequest, tenant: str) -> HttpResponse:
    # Not in the path, where a browser would resolve a username such as "..".
    actor, username = request.user, request.POST.get("username") or request.GET.get("username", "")
    team, leaving = get_tenant(actor=actor, name=tenant), username == actor.get_username()
    if not leaving:
        require_owner(actor, team, "remove members")
    get_member(actor=actor, tenant=tenant, username=username)
    if request.method != "POST":
        return confirm(
            request,
            f"Leave {team.title}?" if leaving else f"Remove {username} from {team.title}?",
            [f"{'You' if leaving else 'They'} will need a new invitation to come back. Running jobs carry on."],
            verb="Leave" if leaving else "Remove member",
            back=reverse("members", args=[tenant]),
        )
    with announcing_refusal(request):
        services.remove_member(actor=actor, tenant=tenant, username=username)
        messages.success(request, f"{'You have' if leaving else f'{username} has'} left {team.title}.")
        if leaving:
            return redirect("overview")
    return redirect("members", tenant)


@require_POST
@or_404
def revoke_invitation(request: PageRequest, tenant: str, pk: int) -> HttpResponse:
    require_owner(request.user, get_tenant(actor=request.user, name=tenant), "revoke invitations")
    with announcing_refusal(request):
        services.revoke_invitation(actor=request.user, pk=pk)
        messages.success(request, "The invitation is revoked. Its link no longer works.")
    return redirect("members", tenant)


@login_not_required
@never_cache
@sensitive_post_parameters()
def join(request: HttpRequest, secret: str) -> HttpResponse:
    """Opening the link uses nothing up, so a chat's preview does no harm."""
    form, member = RegisterForm(posted(request)), None
    try:
        invitation = services.find_invitation(secret=secret)
        if request.user.is_authenticated and request.method == "POST":
            member = services.accept_invitation(actor=request.user, secret=secret)
        elif form.is_valid():
            username, password = form.cleaned_data["username"], form.cleaned_data["password"]
            with form.showing_refusal():
                member = services.register_by_invitation(secret=secret, username=username, password=password)
                login(request, member.user)
    except Invitation.DoesNotExist as error:
        return render(request, "accounts/invitation_void.html", {"why": error}, status=410)
    if member is None:
        return render(request, "accounts/join.html", {"invitation": invitation, "form": form})
    messages.success(request, f"Welcome to {member.tenant.title}.")
    return redirect("tenant", member.tenant.name)


def invitation_link(request: HttpRequest, secret: str) -> str:
    return request.build_absolute_uri(reverse("join", args=[secret]))
