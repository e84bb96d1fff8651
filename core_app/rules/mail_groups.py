"""The group of each kind of mail, and how each group reaches a person who has not chosen."""

from collections.abc import Mapping
from enum import StrEnum


class Delivery(StrEnum):
    AT_ONCE = "at_once"
    DIGEST = "digest"
    INBOX = "inbox"


class Group(StrEnum):
    ALWAYS = "always"  # whoever gets it, and whoever it is about
    STOPS = "stops"
    TO_DO = "to_do"
    ANSWERS = "answers"
    SLOTS = "slots"
    ADVICE = "advice"
    BUDGETS = "budgets"
    ROUTINE = "routine"
    TEAM = "team"
    CLUSTER = "cluster"


# Each kind is a template in `templates/mail/`.
KINDS = {
    # A mail whose acceptance starts a countdown must be here: `warning` and `unbooked_use`.
    Group.ALWAYS: """
        warning warning_reminder paused terminated beyond_booking late_process
        unbooked_use unbooked_stopped process_stopped
        invitation reset access_granted test
    """,
    Group.STOPS: """
        ending_soon time_limit stopped shortened interrupted gpu_faulty exemption_ended
        maintenance_scheduled maintenance_changed maintenance_reminder
        extension_denied extension_lapsed jobs_not_extended loan_recalled recall_outlived
    """,
    Group.TO_DO: """
        endorse request_waiting requester_left meeting meeting_cancelled
        submitted trial_ended extension_asked exemption_asked access_asked directory_waits
    """,
    Group.ANSWERS: """
        approved trial rejected changes_requested withdrawn comment
        extension_granted exempted corrected resumed wait_lifted borrowing_allowed
    """,
    Group.SLOTS: """
        slot_firm started slot_moved slot_lost node_changed advanced postponed displaced
        maintenance_cancelled gpus_given_back
    """,
    Group.ADVICE: """
        summary finished_or_crashed unused_gpus stuck_job over_booking outsider shared_process
    """,
    Group.BUDGETS: "gpu_budget token_quota",
    Group.ROUTINE: """
        endorsed endorsed_for_pi loan_started loan_renewed loan_ending loan_ended loan_cancelled
    """,
    Group.CLUSTER: """
        health health_recovered blind warning_unsent stuck held_up leftover_memory
        reservation_problem directory_down
    """,
}
GROUP_OF = {kind: group for group, kinds in KINDS.items() for kind in kinds.split()}

DIGESTS = ("digest", "personal_digest")  # the two parts of the daily digest, which go as one mail

# A PI or a deputy gets these groups as TEAM when the work is somebody else's.
ABOUT_WORK = {Group.STOPS, Group.ANSWERS, Group.SLOTS, Group.ADVICE, Group.ROUTINE}

# A sysadmin gets these about other people's work, and may have to act on them.
SYSADMIN_GROUP_OF = {
    "comment": Group.TO_DO,
    "jobs_not_extended": Group.CLUSTER,
    "outsider": Group.CLUSTER,
    "over_booking": Group.CLUSTER,
    "recall_outlived": Group.CLUSTER,
    "shared_process": Group.CLUSTER,
}

# The groups for which a person can choose. The others always go at once.
DEFAULTS = {
    Group.TO_DO: Delivery.AT_ONCE,
    Group.ANSWERS: Delivery.AT_ONCE,
    Group.SLOTS: Delivery.AT_ONCE,
    Group.ADVICE: Delivery.AT_ONCE,
    Group.BUDGETS: Delivery.AT_ONCE,
    Group.ROUTINE: Delivery.INBOX,
    Group.TEAM: Delivery.DIGEST,
    Group.CLUSTER: Delivery.AT_ONCE,
}


def group_of(kind: str) -> Group:
    """A kind that the table lacks, such as a digest or another program's, is always sent."""
    return GROUP_OF.get(kind, Group.ALWAYS)


def delivery_of(group: Group, chosen: Mapping[str, str]) -> Delivery:
    if group not in DEFAULTS:
        return Delivery.AT_ONCE
    return Delivery(chosen.get(group, DEFAULTS[group]))


def keeps_its_subject(kind: str) -> bool:
    """Whether it is urgent or asks for something, which a thread's subject would hide."""
    return group_of(kind) in (Group.ALWAYS, Group.STOPS, Group.TO_DO, Group.CLUSTER)


def may_be_merged(kind: str) -> bool:
    """A warning goes alone, so that no other text hides it or makes a mail server refuse it."""
    return kind in DIGESTS or group_of(kind) != Group.ALWAYS
