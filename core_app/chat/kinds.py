"""Which kinds of mail also go to chat. A kind that is not listed here never does."""

# For a project's channel: what any member can read in the portal about their own project.
FOR_PROJECTS = {
    # Requests.
    *("endorse", "endorsed_for_pi", "changes_requested", "rejected", "approved", "trial"),
    *("comment", "meeting", "meeting_cancelled"),
    # Slots. Those that are still tentative move too often for a channel.
    *("slot_firm", "advanced", "postponed", "displaced", "node_changed", "slot_lost"),
    # Running allocations.
    *("started", "ending_soon", "time_limit", "stopped", "shortened", "summary"),
    *("extension_granted", "extension_denied", "extension_lapsed", "finished_or_crashed"),
    # The idle rule.
    *("warning", "warning_reminder", "corrected", "paused", "resumed", "terminated"),
    *("exempted", "exemption_ended"),
    # Maintenance and faults.
    *("maintenance_scheduled", "maintenance_changed", "maintenance_reminder"),
    *("maintenance_cancelled", "interrupted", "gpu_faulty"),
    # Budgets.
    *("gpu_budget", "token_quota"),
}

# For the sysadmins' channel, whenever a sysadmin is among those who are mailed.
FOR_SYSADMINS = {
    # What waits for their decision.
    *("submitted", "request_waiting", "trial_ended", "comment", "requester_left"),
    *("extension_asked", "extension_lapsed", "exemption_asked"),
    # The idle rule.
    *("warning", "warning_reminder", "warning_unsent", "paused", "blind"),
    # Processes where they should not be.
    *("stuck", "held_up", "outsider", "shared_process", "recall_outlived", "over_booking"),
    # Hardware and the scheduler.
    *("health", "health_recovered", "leftover_memory", "reservation_problem", "jobs_not_extended"),
    # The sync with the LDAP directory.
    *("directory_waits", "directory_down"),
    "digest",
}

# A message is the mail's own text, unless the mail speaks to one person, lists accounts, or names
# the project that is ahead in the queue. Then it is this template of `templates/chat/`, given the
# mail's `subject`.
TEMPLATES = {
    **dict.fromkeys(["approved", "trial", "resumed", "maintenance_cancelled"], "slot"),
    **dict.fromkeys(["advanced", "postponed", "displaced", "node_changed", "slot_lost"], "moved"),
    **dict.fromkeys(["warning", "warning_reminder"], "warning"),
    **dict.fromkeys(["maintenance_scheduled", "maintenance_changed"], "maintenance"),
    "maintenance_reminder": "maintenance",
    **{kind: kind for kind in ["comment", "endorse", "meeting", "slot_firm", "started"]},
    **{kind: kind for kind in ["ending_soon", "finished_or_crashed", "gpu_faulty", "interrupted"]},
    **{kind: kind for kind in ["requester_left", "token_quota", "directory_waits"]},
}

# These are mailed in several batches, and posted once for each of this value of their context.
ONCE_FOR_EACH = {"warning": "warning", "comment": "comment"}

# These say when the allocation starts, so they replace such news of it that is not yet posted.
REPLACES = dict.fromkeys(["approved", "trial"], ("started", "slot_firm"))
