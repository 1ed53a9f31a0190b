"""These pages show a person their Unix users, and manage their keys, password and tokens."""

from typing import cast

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from portal.logins import revoking
from portal.logins.tokens import TokenForm, find_by_id
from portal.models import User
from queues.access import acting, audit, keys
from queues.access.identities import identity
from queues.access.visibility import visible_clusters
from queues.web.views.pages import access_to, page, render_page


@page
def profile(request: HttpRequest) -> HttpResponse:
    clusters = [
        {
            "cluster": cluster,
            "me": identity(request.user, cluster),
            "obstacle": acting.why_denied(request.user, cluster),
            "unix": cluster.unix_users.filter(person_id=request.user.pk).first(),
        }
        for cluster in visible_clusters(request.user)
    ]
    return render_page(request, "portal/profile.html", {"rows": clusters})


@require_POST
def make_key(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    if not access.cluster.settings.needs_user_keys or not access.identity.user:
        raise Http404
    unix = get_object_or_404(access.cluster.unix_users, person_id=request.user.pk)
    keys.make(unix)
    audit.note(
        request.user, "make key", detail=unix.public_key, cluster=access.cluster, request=request
    )
    return redirect("profile")


@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def password(request: HttpRequest) -> HttpResponse:
    if cast(User, request.user).login_type != "local":
        raise Http404
    form = PasswordChangeForm(cast(User, request.user), request.POST or None, label_suffix="")
    form.fields["new_password1"].help_text = "At least 12 characters, and not a common one."
    if form.is_valid():
        me = form.save(commit=False)
        me.save(update_fields=["password"])  # an admin may be disabling them just now
        update_session_auth_hash(request, me)
        audit.note(me, "change password", request=request)
        kept = " Your API tokens still work." if me.tokens.exists() else ""
        messages.success(request, f"Your password is changed, and other sessions have ended.{kept}")
        return redirect("profile")
    return render(request, "portal/password.html", {"form": form})


@require_http_methods(["GET", "POST"])
def tokens(request: HttpRequest) -> HttpResponse:
    me = cast(User, request.user)
    if "revoke" in request.POST:
        if token := find_by_id(me.tokens.all(), request.POST["revoke"]):
            revoking.revoke([token], me, request)
            messages.success(request, f"“{token}” is revoked.")
        return redirect("tokens")
    form, secret = TokenForm(me, dict(request.POST.items()) or None), ""
    if form.is_valid():
        if not (secret := form.save_once(request)):
            messages.warning(
                request,
                f"“{form.cleaned_data['name']}” was made already, and a token is shown only once. "
                "If you have not copied it, revoke it and make another.",
            )
            return redirect("tokens")
        form = TokenForm(me, None)
    context = {"form": form, "secret": secret, "tokens": me.tokens.all()}
    context["may_revoke"] = me.viewed_by is None
    context["example"] = request.build_absolute_uri(reverse("api:list_clusters"))
    return render(request, "portal/tokens.html", context)
