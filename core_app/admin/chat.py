"""The admin of chat channels. An address can be entered and replaced, but never read."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from core_app.chat.delivery import is_held_by_restore
from core_app.forms.base import PortalForm
from core_app.forms.choices import use_autocomplete_if_many
from core_app.forms.facts import Facts, field_facts
from core_app.models import ChatChannel, ChatMessage, Project
from core_app.preconditions import require
from core_app.services import chat
from core_app.web.actions import Action, available_actions, call_if_valid
from core_app.web.admin_base import ReadOnlyAdmin, badge

MAX_MESSAGES_SHOWN = 20


def address_field(help_text: Any, required: bool = True) -> forms.CharField:
    # A password field is never rendered with its value, and kept.js does not keep it. With this
    # `autocomplete`, a browser does not take it for the person's password.
    widget = forms.PasswordInput({"autocomplete": "one-time-code"})
    return forms.CharField(
        label=_("Webhook address"), help_text=help_text, required=required, widget=widget
    )


def language_field() -> forms.ChoiceField:
    return forms.ChoiceField(
        label=_("Language of its messages"),
        choices=settings.LANGUAGES,
        initial=settings.LANGUAGE_CODE,
    )


class AddChannelForm(PortalForm):
    # Asked apart, or forgetting the project would send a team the news of every project.
    readers = forms.ChoiceField(
        label=_("Who reads it"),
        choices=[("project", _("A project's team")), ("sysadmins", _("Only the sysadmins"))],
        initial="project",
        widget=forms.RadioSelect,
    )
    project = forms.ModelChoiceField(Project.objects.all(), label=_("Project"), required=False)
    address = address_field(
        _(
            "Paste the webhook of Slack, Teams (Workflows), Mattermost or Discord. For Telegram, "
            "write tgram://TOKEN/CHAT, and for a JSON webhook, jsons://HOST/PATH. "
            "It is a secret, and is never shown again."
        )
    )
    language = language_field()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choice: Any = self.fields["project"]
        use_autocomplete_if_many(choice, ChatChannel.project)
        choice.required = self.data.get("readers") != "sysadmins"
        choice.error_messages["required"] = _("Choose the project.")

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if values.pop("readers", "") == "sysadmins" and values.get("project"):
            self.add_error("project", _("Leave this empty for the sysadmins' channel."))
        return values


class ChangeChannelForm(PortalForm):
    address = address_field(_("Leave it empty to keep the current one."), required=False)
    language = language_field()

    def full_clean(self) -> None:
        super().full_clean()
        # It comes back empty, and sending it so would keep the old address.
        if self.errors and self.cleaned_data.get("address"):
            self.add_error("address", _("Paste the address again."))


def channel_facts(channel: ChatChannel) -> Facts:
    return field_facts(channel, ["service", "address_set_at", "language"])


def state_badge(channel: ChatChannel) -> str:
    if channel.failure:
        return badge("bad", _("Failing"))
    return badge("good", _("Posting")) if channel.posted_at else badge("", _("Not tested"))


ACTIONS = {
    "test": Action(
        _("Send a test message"),
        chat.send_test,
        _("The test message is queued. Its result appears here."),
        facts=channel_facts,
        tone="primary",
    ),
    "change": Action(
        _("Change the address or language"),
        chat.change_channel,
        _("The channel was changed."),
        form=ChangeChannelForm,
        details=lambda channel: {"language": channel.language},
        facts=channel_facts,
    ),
}


@admin.register(ChatChannel)
class ChatChannelAdmin(ReadOnlyAdmin):
    buttons = ACTIONS
    list_display = ["name", "language", "delivery", "posted_at"]
    list_select_related = ["project"]
    search_fields = ["project__name"]

    @admin.display(description=_("chat channel"), ordering="project__name")
    def name(self, channel: ChatChannel) -> str:
        return str(channel)

    @admin.display(description=_("state"), ordering="failure")
    def delivery(self, channel: ChatChannel) -> str:
        return format_html("{}<small>{}</small>", state_badge(channel), channel.problem)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return False  # or ?address__startswith= would reveal an address, letter by letter

    def has_add_permission(self, request: Any) -> bool:
        return bool(request.user.is_sysadmin)

    def has_delete_permission(self, request: Any, obj: Any = None) -> bool:
        return bool(request.user.is_sysadmin)

    def delete_model(self, request: Any, obj: ChatChannel) -> None:
        chat.remove_channel(request.user, obj)

    def add_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        require(self.has_add_permission(request))
        form = AddChannelForm(request.POST if request.method == "POST" else None)
        if added := call_if_valid(
            form, lambda: chat.add_channel(request.user, **form.cleaned_data)
        ):
            messages.success(request, _("The channel was added. Now send it a test message."))
            return redirect(self.url_of(added.result))
        back = reverse("admin:core_chatchannel_changelist")
        page = self.page_context(request, title=_("Add a chat channel"), form=form, back=back)
        return render(request, "admin/chat_add.html", page)

    def change_view(self, request: Any, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        require(self.has_view_permission(request))
        channel = self.find(request, object_id)
        page = self.page_context(
            request,
            title=str(channel),
            channel=channel,
            state=state_badge(channel),
            is_held=is_held_by_restore(),
            waiting=channel.messages.filter(state=ChatMessage.State.QUEUED).count(),
            latest=channel.messages.defer("body").reverse()[:MAX_MESSAGES_SHOWN],
            actions=available_actions(ACTIONS, request.user, channel),
        )
        return render(request, "admin/chat_channel.html", page)
