"""Django's admin edits people, their roles and grants. Every change goes into the audit log."""

import sys
from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import BaseUserCreationForm
from django.core.exceptions import PermissionDenied
from django.db import models, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.decorators import method_decorator

from portal.logins import people, revoking, unix_users, views
from portal.models import User
from queues.access import audit
from queues.models import Cluster, Grant


class Site(admin.AdminSite):
    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("admin:queues_grant_changelist")

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return self.index(request)

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.user.is_authenticated:
            raise PermissionDenied("Only an admin can manage people and grants.")
        return redirect("login")

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return views.log_out(request)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("password")


site = Site()


class AuditedAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        changed = (name for name in form.changed_data if "password" not in name)
        detail = ", ".join(f"{name}: {form.cleaned_data[name]}" for name in changed)
        action = f"{'change' if change else 'add'} {self.opts.verbose_name}"
        audit.note(request.user, action, obj, detail, request=request)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        audit.note(request.user, f"delete {self.opts.verbose_name}", obj, request=request)
        super().delete_model(request, obj)


def local_login() -> str | None:
    return next((one.name for one in settings.SITE.logins.values() if one.type == "local"), None)


class LocalAccountForm(BaseUserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ("username", "role")
        labels = {"username": "Name"}

    def clean_username(self) -> str:
        try:
            return people.new_username(
                settings.SITE.logins[local_login() or ""], self.cleaned_data["username"]
            )
        except people.Refused as refusal:
            raise forms.ValidationError(str(refusal)) from refusal


class PersonChangeForm(forms.ModelForm):  # type: ignore[type-arg]
    """This form refuses a stale page, which could enable someone who was disabled since."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        user = self.instance
        self.stored = f"{user.role} {user.is_active} {user.subject}".strip()
        self.shown = self.data.get("shown", self.stored)

    def clean(self) -> dict[str, Any] | None:
        if self.shown != self.stored:
            raise forms.ValidationError(
                f"{self.instance} was changed after you opened this page, so nothing was saved. "
                "Open it again from People."
            )
        return super().clean()


@admin.register(User, site=site)
class PersonAdmin(AuditedAdmin, UserAdmin):  # type: ignore[type-arg]
    """This admin has no field for Unix users, since only the configuration links them."""

    form, add_form = PersonChangeForm, LocalAccountForm
    add_form_template = change_form_template = "admin/person.html"
    change_user_password_template = "admin/password.html"
    add_fieldsets = ((None, {"fields": ("username", "role", "password1", "password2")}),)
    list_display = ("username",)
    list_filter = filter_horizontal = ()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("people")

    def render_change_form(self, request: HttpRequest, context: Any, **more: Any) -> Any:  # type: ignore[override]
        context["has_password"] = more["obj"] and more["obj"].login == local_login()
        return super().render_change_form(request, context, **more)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj is None:
            return self.add_fieldsets
        subject = () if obj.login == local_login() else ("subject",)
        return ((None, {"fields": ("role", "is_active", *subject)}),)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj is None:
            return ()
        login = settings.SITE.logins.get(obj.login)
        is_me = obj == request.user  # The last admin must not lock themselves out.
        fixed = ["role"] if is_me or (login and login.decides_roles) else []
        return [*fixed, *(["is_active"] if is_me else [])]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return local_login() is not None and super().has_add_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Allows it only for a local account without sweeps; a provider lets others in again."""
        is_unused = obj and obj.login == local_login() and not obj.sweeps.exists()
        return bool(is_unused) and obj != request.user and super().has_delete_permission(request)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        unix_users.link(obj)
        me = cast(User, request.user)
        if "is_active" in form.changed_data:
            messages.success(request, revoking.after_active_change(obj, me, request))
        elif "subject" in form.changed_data and form.initial["subject"]:
            messages.success(request, revoking.end_access(obj, me, request))

    @method_decorator(transaction.atomic)
    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        if (user := self.get_object(request, id)) and user.login != local_login():
            raise Http404
        return super().user_change_password(request, id, form_url)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        if request.path.endswith("/password/"):
            ended = revoking.after_password_reset(obj, cast(User, request.user), request)
            messages.success(request, ended)
        return super().log_change(request, obj, message)


@admin.register(Grant, site=site)
class GrantAdmin(AuditedAdmin):
    change_list_template, change_form_template = "admin/grants.html", "admin/grant.html"
    list_select_related = ("cluster",)
    list_per_page = sys.maxsize  # Grants are entered by hand, so there are few.
    fields = ("cluster", "account", "hours", "resource", "first_day", "last_day", "title")
    formfield_overrides = {models.DateField: {"widget": forms.DateInput({"type": "date"}, "%F")}}

    def formfield_for_foreignkey(self, db_field: Any, request: Any, **options: Any) -> Any:
        declared = Cluster.objects.filter(name__in=settings.CLUSTERS)
        options |= {"queryset": declared, "empty_label": None}
        return db_field.formfield(**options)

    def formfield_for_choice_field(self, db_field: Any, request: Any, **options: Any) -> Any:
        return db_field.formfield(choices=db_field.choices, **options)
