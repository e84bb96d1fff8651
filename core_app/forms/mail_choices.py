"""The form on which a person chooses how each group of mail reaches them."""

from collections.abc import Mapping

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from core_app.rules.mail_groups import Delivery, Group

from .base import PortalForm
from .facts import Fact

DELIVERIES = {
    Delivery.AT_ONCE: _("At once"),
    Delivery.DIGEST: _("In the daily digest"),
    Delivery.INBOX: _("Only in the inbox"),
}
GROUPS = {
    Group.TO_DO: (
        _("What is waiting for you"),
        _(
            "Something to endorse, review or answer, and meetings. "
            "A meeting's invitation never waits for the digest."
        ),
    ),
    Group.ANSWERS: (
        _("Answers to your requests"),
        _("Approvals, rejections, changes to make, comments and granted extensions."),
    ),
    Group.SLOTS: (
        _("Your slots"),
        _("A slot becomes firm or moves, or your GPUs are ready."),
    ),
    Group.ADVICE: (
        _("Advice and summaries"),
        _("Unused GPUs, a job that may be stuck or has ended, and the summary of each run."),
    ),
    Group.BUDGETS: (
        _("Budgets"),
        _("Your project has nearly used up its GPU-hours or tokens, or has none left."),
    ),
    Group.ROUTINE: (
        _("Routine steps"),
        _("Your request was endorsed, or your loan starts, is renewed or ends as planned."),
    ),
    Group.TEAM: (
        _("Your team's work"),
        _("Answers, slots, ends and summaries of other people's work in the projects you lead."),
    ),
    Group.CLUSTER: (
        _("The cluster's problems"),
        _("Faulty hardware, missing readings, processes in the way, and stops that fail."),
    ),
}


class MailChoicesForm(PortalForm):
    def __init__(self, data: QueryDict | None, current: Mapping[Group, Delivery]) -> None:
        super().__init__(data, initial={group.value: how.value for group, how in current.items()})
        facts = {}
        for group, delivery in current.items():
            label, examples = GROUPS[group]
            self.fields[group.value] = forms.ChoiceField(
                label=label,
                help_text=examples,
                choices=[(each.value, name) for each, name in DELIVERIES.items()],
                widget=forms.RadioSelect({"class": "choices across wide"}),
                required=False,  # a page opened before they led a project lacks that group
            )
            facts[group.value] = Fact(label, delivery.value, shown=DELIVERIES[delivery])
        self.is_about(facts)

    def chosen(self) -> dict[str, str]:
        return {group: delivery for group, delivery in self.cleaned_data.items() if delivery}
