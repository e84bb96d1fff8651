"""A person's own pages: inbox, account, mail choices and password."""

from typing import cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse, reverse_lazy
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from core_app.errors import Refused
from core_app.forms.base import PortalForm
from core_app.forms.choices import is_id
from core_app.forms.facts import Facts, secret_fact, sign_facts
from core_app.forms.mail_choices import MailChoicesForm
from core_app.forms.receipts import mark_form_succeeded
from core_app.forms.stale import refuse_if_stale
from core_app.models import ApiToken, FeedKey, Person, Policy
from core_app.preconditions import require
from core_app.queries.mail import can_deliver, mail_choices_of
from core_app.services.inbox import mark_as_read
from core_app.services.outbox import choose_mail
from core_app.signin import browsers
from core_app.signin.forms import ChangePasswordForm
from core_app.utils.formats import one_line
from core_app.web.actions import PersonRequest, call_if_valid
from core_app.web.pagination import requested_page

MAX_TOKENS = 50


class TokenForm(PortalForm):
    name = forms.CharField(
        label=gettext_lazy("Name of the new token"),
        max_length=100,
        required=False,
        help_text=gettext_lazy("Where you will use it, so that you know later which to revoke."),
    )


@login_required
def inbox(request: PersonRequest) -> HttpResponse:
    require(not request.user.is_visitor)
    page = requested_page(request, request.user.mails.all(), 30)
    return render(request, "account/inbox.html", {"page": page})


@require_POST
@login_required
def mark_read(request: PersonRequest) -> HttpResponse:
    """Mark all mail as read, or only the `mail` that was just opened."""
    if (pk := request.POST.get("mail")) is None:
        mark_as_read(request.user)
        return redirect("inbox")
    mail = get_object_or_404(request.user.mails, pk=pk if is_id(pk) else None)
    mark_as_read(request.user, mail)
    return render(request, "account/mail_opened.html", {"mail": mail})


@login_required
def mail_choices(request: PersonRequest) -> HttpResponse:
    person = request.user
    require(not person.is_visitor)
    typed = request.POST if request.method == "POST" else None
    form = MailChoicesForm(typed, mail_choices_of(person))
    if call_if_valid(form, lambda: choose_mail(person, form.chosen())):
        messages.success(request, _("Your choices were saved."))
        return redirect("mail_choices")
    context = {"form": form, "policy": Policy.current(), "can_deliver": can_deliver()}
    return render(request, "account/mail_choices.html", context)


@never_cache
@login_required
def account(request: PersonRequest) -> HttpResponse:
    """A new token or calendar key is shown once, in the response to its POST, and not stored."""
    person, feed = request.user, request.POST.get("feed")
    if feed and refuse_if_stale(request, _feed_facts(_feed_key(person))):
        return redirect("account")
    if feed == "revoke":
        FeedKey.objects.filter(person=person).delete()
        messages.success(request, _("The calendar's address no longer works."))
        return redirect("account")
    form = TokenForm(request.POST if request.method == "POST" and not feed else None)
    token = call_if_valid(form, lambda: _issue_token(person, form.cleaned_data["name"]))
    context = {
        "form": TokenForm() if token else form,
        "tokens": ApiToken.objects.unexpired(timezone.now()).filter(person=person),
        "token": token and token.result,
        "feed_address": feed == "new" and _issue_feed_address(person),
        "feed_key": (feed_key := _feed_key(person)),
        "feed_seen": sign_facts(_feed_facts(feed_key)),
    }
    if token or context["feed_address"]:
        mark_form_succeeded(request, reverse("account"))
    return render(request, "account/account.html", context)


def _feed_key(person: Person) -> FeedKey | None:
    return FeedKey.objects.filter(person=person).first()


def _feed_facts(key: FeedKey | None) -> Facts:
    return {"address": secret_fact(_("The calendar's address"), key.digest if key else "")}


def _issue_token(person: Person, name: str) -> str:
    if person.api_tokens.filter(expires_at=None).count() >= MAX_TOKENS:
        message = _("You can have at most %(count)s tokens. Revoke one first.")
        raise Refused(message % {"count": MAX_TOKENS})
    return ApiToken.issue(person, one_line(name))


def _issue_feed_address(person: Person) -> str:
    require(not person.is_visitor)
    # The key goes in the query string, because Django logs the path of a failed request.
    return settings.PORTAL_URL + reverse("calendar_feed", query={"key": FeedKey.issue(person)})


@require_POST
@login_required
def revoke_token(request: PersonRequest, pk: int) -> HttpResponse:
    get_object_or_404(request.user.api_tokens, pk=pk).delete()
    messages.success(request, _("The token no longer works."))
    return redirect("account")


class ChangePasswordView(SuccessMessageMixin, auth.PasswordChangeView):
    template_name = "account/password.html"
    form_class = ChangePasswordForm
    success_url = reverse_lazy("account")
    success_message = gettext_lazy("Your password was changed.")

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        response = super().form_valid(form)
        browsers.remember(response, cast(Person, form.user))
        return response
