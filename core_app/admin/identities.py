"""The admin of accounts at the provider or in the directory: see who waits, and link them."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext_lazy as _

from core_app.forms.base import PortalForm
from core_app.forms.choices import use_autocomplete_if_many
from core_app.models import Identity, Person
from core_app.preconditions import require
from core_app.signin.identities import add_as_person, link_to_person
from core_app.web.actions import Action, available_actions
from core_app.web.admin_base import ReadOnlyAdmin, badge

from .people import PROFILE_FIELDS


class LinkForm(PortalForm):
    # Someone whose entry was deleted and created again was deactivated in between.
    person = forms.ModelChoiceField(
        Person.objects.filter(
            Q(is_active=True)
            | Q(pk__in=Identity.objects.filter(has_deactivated=True).values("person"))
        ),
        label=_("Person"),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choice: Any = self.fields["person"]
        choice.label_from_instance = lambda person: f"{person.username} · {person.name}".strip(" ·")
        use_autocomplete_if_many(choice, Identity.person)


class NewPersonForm(PortalForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The sync brings the rest of an entry of the directory.
        typed = ["language", "role"] if self.initial.get("is_in_directory") else PROFILE_FIELDS
        self.fields.update(forms.fields_for_model(Person, ["username", *typed]))


def is_waiting(identity: Identity) -> bool:
    return identity.person_id is None


def suggested_person_fields(identity: Identity) -> dict[str, Any]:
    if identity.is_in_directory:
        return {"username": identity.username, "is_in_directory": True}
    email = identity.email if identity.email_verified else ""
    return {"name": identity.name, "email": email, "username": email.partition("@")[0]}


ACTIONS = {
    "add": Action(
        _("Add as a new person"),
        add_as_person,
        _("They can now log in."),
        applies=is_waiting,
        form=NewPersonForm,
        details=suggested_person_fields,
        tone="primary",
    ),
    "link": Action(
        _("Link to an existing person"),
        link_to_person,
        _("They can now log in."),
        applies=is_waiting,
        form=LinkForm,
        explanation=_("Whoever holds this account will be able to do all that the person can."),
    ),
}


@admin.register(Identity)
class IdentityAdmin(ReadOnlyAdmin):
    buttons = ACTIONS
    list_display = ["__str__", "name", "email_verified", "linked_to", "seen_at"]
    list_select_related = ["person"]
    search_fields = ["name", "email", "subject", "username", "person__username"]

    @admin.display(description=_("person"), ordering="person")
    def linked_to(self, identity: Identity) -> str:
        return str(identity.person) if identity.person else badge("warn", _("Asks for access"))

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return [F("person").asc(nulls_first=True), "-seen_at"]  # unlinked accounts first

    def has_module_permission(self, request: HttpRequest) -> bool:
        return super().has_module_permission(request) and Identity.objects.exists()

    def has_delete_permission(self, request: Any, obj: Any = None) -> bool:
        return bool(request.user.is_sysadmin)

    def change_view(self, request: Any, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        require(self.has_view_permission(request))
        identity = self.find(request, object_id)
        actions = available_actions(ACTIONS, request.user, identity)
        page = self.page_context(request, title=str(identity), identity=identity, actions=actions)
        return render(request, "account/identity.html", page)
