from core_app.forms.mail_choices import GROUPS
from core_app.rules.mail_groups import (
    DEFAULTS,
    DIGESTS,
    GROUP_OF,
    KINDS,
    SYSADMIN_GROUP_OF,
    Group,
    delivery_of,
    group_of,
)
from tests.support.needs import ROOT


def test_every_mail_template_is_in_exactly_one_group():
    files = [*ROOT.glob("templates/mail/[!_]*"), *ROOT.glob("*_app/**/templates/mail/[!_]*")]
    listed = [*" ".join(KINDS.values()).split(), *DIGESTS]
    assert sorted(listed) == sorted(file.stem for file in files)
    assert SYSADMIN_GROUP_OF.keys() <= GROUP_OF.keys()


def test_only_warnings_stops_and_account_mail_have_no_choice_and_a_stored_one_is_ignored():
    assert set(Group) - DEFAULTS.keys() == {Group.ALWAYS, Group.STOPS}
    assert GROUPS.keys() == DEFAULTS.keys()
    everything_off = dict.fromkeys(Group, "inbox")
    for kind in ("warning", "unbooked_use", "loan_recalled", "maintenance_reminder", "reset"):
        assert delivery_of(group_of(kind), everything_off) == "at_once"


def test_a_kind_of_another_program_is_sent_at_once():
    assert delivery_of(group_of("not_ours"), {}) == "at_once"
