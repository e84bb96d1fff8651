"""The admin of people, projects and API tokens."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from core_app.engine.password_links import INVITATION, LIFETIMES
from core_app.errors import Refused
from core_app.forms.choices import AutocompleteMixin
from core_app.forms.receipts import mark_form_succeeded
from core_app.forms.text import TextLimitMixin
from core_app.models import ApiToken, Membership, Person, Project
from core_app.models.people import KEEP_LOCAL_SYSADMIN
from core_app.signin.passwords import invite
from core_app.web.admin_base import PortalModelAdmin, ReadOnlyAdmin

from .departures import ConfirmDeparturesMixin

admin.site.unregister(Group)  # permissions come only from a person's role

PROFILE_FIELDS = ["name", "email", "language", "role", "unix_name"]


class MembershipForm(forms.ModelForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():  # Django gives no label to a tabular inline's fields
            if not field.widget.is_hidden:
                field.widget.attrs["aria-label"] = field.label
        for name in {"project", "person"} & self.fields.keys() if self.instance.pk else ():
            self.fields[name].widget.widget.known = getattr(self.instance, name)


class MembershipFormSet(forms.BaseInlineFormSet):
    def clean(self) -> None:
        """Reject a duplicate of a row added since the page was opened, which Django misses."""
        super().clean()
        shown = {form.instance.pk for form in self.initial_forms}
        stored = {(m.project_id, m.person_id) for m in self.get_queryset() if m.pk not in shown}
        for form in self.forms:
            if (form.instance.project_id, form.instance.person_id) in stored:
                form.add_error(None, _("This membership was added meanwhile. Reload the page."))
        for form in self.initial_forms:
            if form.cleaned_data.get("DELETE") or {"person", "project"} & set(form.changed_data):
                for stored_row in Membership.objects.filter(pk=form.instance.pk):
                    stored_row.check_removable()


class MembershipInline(AutocompleteMixin, admin.TabularInline):
    model = Membership
    form = MembershipForm
    formset = MembershipFormSet
    extra = 1

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return Membership.objects.select_related("project", "person")


class PersonForm(auth_forms.UserChangeForm):
    """Its checks are in `Person.clean`, which the API uses too."""


class AddPersonForm(TextLimitMixin, auth_forms.UserCreationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        first, second = self.fields["password1"], self.fields["password2"]
        first.required = second.required = False
        first.help_text = _("Leave it empty, and they are invited to choose their own.")

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if bool(values.get("password1")) != bool(values.get("password2")):
            self.add_error("password2", self.error_messages["password_mismatch"])
        values["password1"] = values.get("password1") or None  # None sets an unusable password
        return super().clean() or values


class PasswordForm(TextLimitMixin, auth_forms.AdminPasswordChangeForm):
    def clean(self) -> dict[str, Any]:
        values = super().clean() or self.cleaned_data
        person: Any = self.user
        if not values.get("set_usable_password") and person.is_last_local_sysadmin():
            self.add_error(None, KEEP_LOCAL_SYSADMIN)
        return values


def _directory_fields(person: Any) -> list[str]:
    """The admin asks several times for one page, so the answer is kept on the instance."""
    if person and not hasattr(person, "fields_of_directory"):
        person.fields_of_directory = person.directory_fields()
    return person.fields_of_directory if person else []


@admin.register(Person)
class PersonAdmin(PortalModelAdmin, ConfirmDeparturesMixin, auth_admin.UserAdmin):
    form = PersonForm
    add_form = AddPersonForm
    change_password_form = PasswordForm
    actions = ["send_invitations"]
    list_display = ["username", "name", "role", "unix_name", "email", "is_active"]
    list_filter = ["role", "is_active"]
    search_fields = ["username", "name", "email", "unix_name"]
    filter_horizontal = []
    inlines = [MembershipInline]
    fieldsets = [(None, {"fields": ["username", "password", *PROFILE_FIELDS, "is_active"]})]
    add_fieldsets = [(None, {"fields": ["username", *PROFILE_FIELDS, "password1", "password2"]})]
    add_form_template = "admin/change_form.html"
    change_form_template = "account/person.html"

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return _directory_fields(obj)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if not _directory_fields(obj):
            return super().get_fieldsets(request, obj)
        origin = _("They log in with the directory's password, and their data comes from there.")
        return [
            (None, {"fields": ["username", *PROFILE_FIELDS, "is_active"], "description": origin})
        ]

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        if not obj.has_usable_password() and (links := self.send_invitations(request, [obj])):
            return links
        # Skip UserAdmin's second step, because our add form already has all the fields.
        return admin.ModelAdmin.response_add(self, request, obj, post_url_continue)

    @admin.action(description=_("Send a new invitation"), permissions=["change"])
    def send_invitations(self, request: Any, people: Iterable[Person]) -> HttpResponse | None:
        """Return a page with the links that could not be mailed, if there are any."""
        links = {}
        for person in people:
            try:
                link = invite(request.user, person)
            except Refused as refusal:
                messages.error(request, str(refusal))
                continue
            if link:
                links[person] = link
            else:
                sent = _("An invitation is on its way to %(address)s.")
                messages.success(request, sent % {"address": person.email})
        if not links:
            return None
        mark_form_succeeded(request, reverse("admin:core_person_changelist"))
        page = self.admin_site.each_context(request) | {"opts": self.opts, "title": _("Invitation")}
        page |= {"links": links, "life": LIFETIMES[INVITATION]}
        return render(request, "account/invitation_links.html", page)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # deactivate them instead, so that their decisions stay in the log


@admin.register(Project)
class ProjectAdmin(AutocompleteMixin, PortalModelAdmin, ConfirmDeparturesMixin):
    list_display = ["name", "pi", "endorsement_required"]
    list_select_related = ["pi"]
    search_fields = ["name", "pi__name", "pi__username"]
    inlines = [MembershipInline]

    def get_exclude(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [] if settings.LDAP else ["directory_group"]


@admin.register(ApiToken)
class ApiTokenAdmin(ReadOnlyAdmin):
    list_display = [
        "person",
        "name",
        "host",
        "is_limited",
        "created_at",
        "last_used_at",
        "expires_at",
    ]
    list_select_related = ["person"]
    search_fields = ["person__username", "person__name"]

    def has_delete_permission(self, request: Any, obj: Any = None) -> bool:
        return bool(request.user.is_sysadmin)
