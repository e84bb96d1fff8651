"""Buttons that call a service, in the pages and the admin: who sees each one, and its form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from core_app.engine.lock import plan_lock
from core_app.errors import NeedsConfirmation, Refused
from core_app.forms.base import PortalForm
from core_app.forms.facts import Facts, facts_of, sign_facts
from core_app.forms.stale import refuse_if_stale
from core_app.models import Person
from core_app.preconditions import require

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

T = TypeVar("T")


class PersonRequest(HttpRequest):
    """An HTTP request from a logged-in person."""

    user: Person


def sysadmins(person: Person, _subject: object) -> bool:
    return person.is_sysadmin


@dataclass(frozen=True)
class Action:
    label: "StrOrPromise"
    act: Callable[..., object]  # the service: (actor, subject, **form values)
    done: "StrOrPromise"
    allowed: Callable[[Person, Any], bool] = sysadmins
    applies: Callable[[Any], bool] = bool  # whether it is possible in the subject's state
    form: type[PortalForm] | None = None  # None: one click is enough
    explanation: "StrOrPromise" = ""
    details: Callable[[Any], dict[str, Any]] | None = None  # the form's `initial`
    shows: str = ""  # a template to include above the form; it can read those details
    previews: bool = False  # the service takes `confirmed`
    tone: str = ""
    why_not: Callable[[Any], str] = lambda _subject: _("That no longer applies.")
    facts: Callable[[Any], Facts] = facts_of  # it is refused if these have changed
    seen: str = ""  # those facts, signed, as they were when the page was rendered

    @property
    def has_form(self) -> bool:
        """For templates, where `action.form` would call the class and build a form."""
        return self.form is not None


def available_actions(
    actions: Mapping[str, Action], person: Person, subject: object
) -> dict[str, Action]:
    found = {
        slug: action
        for slug, action in actions.items()
        if action.applies(subject) and action.allowed(person, subject)
    }
    seen = {facts: sign_facts(facts(subject)) for facts in {each.facts for each in found.values()}}
    return {slug: replace(action, seen=seen[action.facts]) for slug, action in found.items()}


@dataclass(frozen=True)
class Success(Generic[T]):
    """The result of a service that succeeded. It is truthy even if the service returned None."""

    result: T


def call_if_valid(form: PortalForm, act: Callable[[], T]) -> Success[T] | None:
    """Call the service if the form is valid. If it refuses, add its errors to the form."""
    if not form.is_valid():
        return None
    try:
        return Success(act())
    except ValidationError as error:
        form.show(error)
    except NeedsConfirmation as preview:
        form.preview = preview
    except Refused as refusal:
        form.add_error(None, str(refusal))
    return None


def run_action(
    request: PersonRequest,
    actions: Mapping[str, Action],
    slug: str,
    subject: object,
    back: str,
    context: Mapping[str, Any] | None = None,
) -> HttpResponse:
    if slug not in actions:
        raise Http404
    action, posted = actions[slug], request.method == "POST"
    require(action.allowed(request.user, subject))
    if action.form is None and not posted:
        return HttpResponseNotAllowed(["POST"])
    if action.form is None and refuse_if_stale(request, action.facts(subject)):
        return redirect(back)
    applies = action.applies(subject)
    if not posted and not applies:
        messages.info(request, action.why_not(subject))
        return redirect(back)

    initial = action.details(subject) if action.details and applies else {}
    form = (action.form or PortalForm)(request.POST if posted else None, initial=initial)
    form.is_about(action.facts(subject), request.GET.get("seen", ""))
    confirmed = {"confirmed": request.POST.get("confirmed", "")} if action.previews else {}

    def act() -> None:
        with plan_lock():
            action.act(request.user, subject, **form.cleaned_data, **confirmed)
            # Checked after the service, whose errors are more exact. Forms can share a service.
            if action.form and not applies:
                raise Refused(action.why_not(subject))

    if call_if_valid(form, act):
        messages.success(request, action.done)
        return redirect(back)
    if action.form is None:
        messages.error(request, " ".join(map(str, form.non_field_errors())))
        return redirect(back)
    page = {"action": action, "form": form, "subject": subject, "back": back, "title": action.label}
    page["closed"] = not applies
    return render(request, "action.html", {**(context or {}), **page})
