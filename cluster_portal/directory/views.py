"""The admin's page of the directory: its last sync, and what waits for a sysadmin."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from core_app.directory.links import Match, plain_matches, waiting_entries
from core_app.forms.base import PortalForm
from core_app.forms.facts import no_facts
from core_app.models import DirectorySync, Identity, Person, Project
from core_app.signin.identities import link_to_person
from core_app.web.actions import Action, PersonRequest, available_actions, run_action

from .notes import fingerprint, stored_notes
from .sync import ask_for_sync, confirm_sync, refresh_held


class MatchesForm(PortalForm):
    # Each value names the entry and the person, so a stale page cannot link another pair.
    pairs = forms.MultipleChoiceField(
        label=_("The entry, and the person in the portal"),
        widget=forms.CheckboxSelectMultiple,
        error_messages={
            "required": _("Tick at least one."),
            "invalid_choice": _("The list has changed. Check it again."),
        },
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._matches = {match.key: match for match in plain_matches()}
        field: Any = self.fields["pairs"]
        field.choices = [(key, _label(match)) for key, match in self._matches.items()]
        field.initial = [key for key, match in self._matches.items() if match.is_close]

    def clean_pairs(self) -> list[Match]:
        return [self._matches[key] for key in dict.fromkeys(self.cleaned_data["pairs"])]


def _label(match: Match) -> str:
    def described(row: Identity | Person) -> str:
        return " · ".join(filter(None, [row.username, row.name, row.email]))

    return format_html(
        '<span class="prose">{}<br>→ {}</span>', described(match.entry), described(match.person)
    )


def _link_matches(actor: Person, _sync: DirectorySync, pairs: list[Match]) -> None:
    for match in pairs:
        link_to_person(actor, match.entry, match.person)


ACTIONS = {
    "sync": Action(
        _("Sync now"),
        ask_for_sync,
        _("The sync starts in a few seconds. Reload this page to see its result."),
        facts=no_facts,
    ),
    "confirm": Action(
        _("Confirm these changes"),
        confirm_sync,
        _("The changes were made."),
        form=PortalForm,
        previews=True,
        facts=no_facts,
    ),
    "link": Action(
        _("Link several people"),
        _link_matches,
        _("They now log in with the directory's password."),
        form=MatchesForm,
        explanation=_(
            "Tick each entry that is the same person. They lose their local password, and get a "
            "mail that says so. Those with the same address and account name are ticked already."
        ),
        facts=no_facts,
    ),
}


def directory_page(request: PersonRequest) -> HttpResponse:
    sync = DirectorySync.current()
    held = stored_notes(sync.held)
    page = {
        "title": _("Directory"),
        "sync": sync,
        "held": held,
        "fingerprint": fingerprint(held),
        "problems": stored_notes(sync.problems),
        "waiting": [(entry, list(people)) for entry, people in waiting_entries()],
        "projects": Project.objects.exclude(directory_group=""),
        "actions": available_actions(ACTIONS, request.user, sync) if settings.LDAP else {},
    }
    return render(request, "directory/page.html", admin.site.each_context(request) | page)


def directory_action(request: PersonRequest, slug: str) -> HttpResponse:
    if slug == "confirm" and request.method == "POST" and request.user.is_sysadmin:
        refresh_held()  # outside the action, since a stale confirmation is rolled back
    page = admin.site.each_context(request) | {"base": "directory/base.html"}
    return run_action(
        request, ACTIONS, slug, DirectorySync.current(), reverse("admin:directory"), page
    )
