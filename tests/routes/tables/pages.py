"""The pages, and the files, fragments and buttons that belong to them."""

from django.utils.http import urlsafe_base64_encode

from tests.routes.roles import (
    ADMIN,
    ANYONE,
    AUTHOR,
    CALENDAR_KEY,
    INSIDERS,
    INVITED,
    LEADERS,
    MANAGERS,
    NOBODY,
    OUTSIDERS,
    OWNERS,
    PEOPLE,
    PROMETHEUS,
    READERS,
    RELEASE_KEY,
    STAFF,
    TEAM,
    VISITOR,
    WAIT_KEY,
)
from tests.routes.route import KEY, LOGIN, form, get, post
from tests.support.world import COMPLETE

WHY = {"reason": "Because."}
UNTIL = WHY | {"until": "2027-03-02T10:00"}
NEW_PASSWORD = dict.fromkeys(["new_password1", "new_password2"], "three green llamas")
PASSWORDS = NEW_PASSWORD | {"old_password": "password"}


def without_a_session(world, s):
    invited = urlsafe_base64_encode(str(s.invited.pk).encode())
    return [
        *form(ANYONE, "login", body={"username": "student", "password": "password"}),
        *form(ANYONE, "password_reset", body={"email": world.student.email}, answers=LOGIN),
        # The others are shown that the link is not valid.
        get(INVITED, "password_reset_confirm", invited, KEY, answers=302, refuses=200),
        post(ANYONE, "oidc_begin", writes=False),
        get(NOBODY, "oidc_callback", refuses=LOGIN),  # none of them comes from the provider
        post(ANYONE, "logout", answers=LOGIN, writes=False),
        post(ANYONE, "set_language", body={"language": "es"}, writes=False),
        get(CALENDAR_KEY, "calendar_feed", query={"key": KEY}, refuses=404),
        get(WAIT_KEY, "shell_gpus", KEY, refuses=404),
        post(RELEASE_KEY, "shell_release", KEY, answers=200, refuses=404),
        get(ANYONE, "healthz"),
        get(PROMETHEUS, "metrics", refuses=401),
        get(ANYONE, "api-schema", query={"format": "json"}),
        get(ANYONE, "api-docs"),
    ]


def ones_own(world, s):
    to_the_board = {"refuses": 302, "only": VISITOR}
    return [
        get(INSIDERS, "home", **to_the_board),
        get(INSIDERS, "home", query={"part": "availability"}, **to_the_board),
        *form(PEOPLE, "account", body={"name": "Laptop"}, answers=200),
        post(INSIDERS, "account", body={"feed": "new"}, answers=200),
        post(AUTHOR, "revoke_token", s.token, refuses=404, only=PEOPLE),
        *form(PEOPLE, "terminal_login", body={"code": s.login.code}, answers=200),
        post(PEOPLE, "terminal_login", body={"code": s.login.code, "answer": "confirm"}),
        *form(PEOPLE, "password_change", body=PASSWORDS),
        *form(INSIDERS, "mail_choices", body={"advice": "digest"}),
        get(INSIDERS, "inbox"),
        post(PEOPLE, "mark_read"),
    ]


def cluster(world, s):
    leaders = STAFF | LEADERS | {"outsider"}  # each sees the projects that they lead
    loan = {"project": s.project.pk, "gpus": 1, "hours": 2}
    in_use = {"project": s.project.pk, "uuids": s.free_gpu.uuid}
    return [
        get(PEOPLE, "board"),
        get(PEOPLE, "rules"),
        get(INSIDERS, "borrow"),
        get(INSIDERS, "borrow", query={"part": "free"}),
        get(INSIDERS, "borrow", query={"part": "command", "gpus": 2}),
        # For the others, the page comes back and says why not.
        post({"student", *LEADERS}, "borrow", body=loan, refuses=200, only=INSIDERS),
        get(INSIDERS, "timeline"),
        get(INSIDERS, "reports", query={"by": "project"}),
        get(INSIDERS, "report_file", "csv", query={"by": "project"}),
        get(INSIDERS, "report_rows_file", "xlsx"),
        get(INSIDERS, "unbooked_report"),
        get(INSIDERS, "unbooked_report_file", "csv"),
        get(PEOPLE, "unbooked-use", s.node),
        # Nothing is lent while the restore is unconfirmed, so the page comes back.
        post(INSIDERS, "unbooked-use", s.node, body=in_use, answers=200, writes=False),
        *form(ADMIN, "stop-process", s.free_gpu, query=s.squatter, body=WHY),
        get(leaders, "least_efficient"),
        get(leaders, "least_efficient_file", "csv"),
    ]


def projects(world, s):
    who, terms = LEADERS | ADMIN, {"position": "student"}
    return [
        get(INSIDERS, "projects"),
        get(READERS, "project", s.project),
        *form(who, "project_action", s.project, "add-member", body=terms | {"person": "outsider"}),
        post(who, "project_action", s.project, "skip-endorsement"),
        post(who, "project_action", s.trusting_project, "require-endorsement"),
        *form(who, "member_action", s.project, s.member, "change", body=terms),
        *form(who, "member_action", s.project, s.member, "remove"),
    ]


def requests(world, s):
    filled = COMPLETE | {"project": s.project.pk}
    typed = {"project": s.project, "gpus": 2, "hours": 80}
    return [
        get(INSIDERS, "requests"),
        get(INSIDERS, "requests_file", "csv"),
        get(INSIDERS, "request_new"),
        get(READERS, "request_new", query={"like": s.finished}, refuses=404, only=OUTSIDERS),
        # For the others, the form comes back: the project is not among their choices.
        post(TEAM, "request_new", body=filled, refuses=200, only=INSIDERS),
        get(READERS, "request", s.submitted),
        get(READERS, "request_print", s.tried),
        *form(AUTHOR, "request_edit", s.draft, body=filled),
        get(READERS, "meeting_file", s.submitted),
        get(READERS, "attachment", s.draft, s.file),
        *form(AUTHOR, "attachment_remove", s.draft, s.file),
        *form(LEADERS, "request_action", s.awaiting, "endorse"),
        *form(ADMIN, "request_action", s.awaiting, "endorse-for-pi", body=WHY),
        *form(LEADERS | ADMIN, "request_action", s.awaiting, "return", body=WHY),
        *form(AUTHOR, "request_action", s.submitted, "reopen"),
        *form(OWNERS, "request_action", s.submitted, "withdraw"),
        *form(TEAM | ADMIN, "request_action", s.submitted, "comment", body={"text": "Any news?"}),
        post(AUTHOR | ADMIN, "request_action", s.submitted, "needs-no-answer"),
        get(INSIDERS, "advice", query=typed),
        get(INSIDERS, "advice_budget", query=typed),
        get(AUTHOR, "advice_draft", s.draft.pk, query=typed, refuses=404, only=INSIDERS),
        get(READERS, "advice_team", s.submitted),
    ]


def allocations(world, s):
    more = {"hours": 1, "justification": "Not converged."}
    return [
        get(INSIDERS, "allocations"),
        get(INSIDERS, "allocations_file", "csv"),
        get(READERS, "allocation", s.warned),
        get(READERS, "allocation", s.terminated),
        get(READERS, "allocation", s.on_faulty_gpu),
        get(READERS, "allocation", s.running, query={"part": "use"}),
        get(READERS, "allocation", s.running, query={"part": "runs"}),
        get(READERS, "allocation", s.queued, query={"part": "start-now"}),
        get(READERS, "allocation", s.on_slurm, query={"part": "slurm"}),
        post(TEAM, "allocation_action", s.warned, "acknowledge"),
        *form(TEAM, "allocation_action", s.warned, "ask-exemption", body=UNTIL),
        post(ADMIN, "allocation_action", s.pleading, "grant-exemption"),
        post(MANAGERS, "allocation_action", s.queued, "start-now"),
        post(MANAGERS, "allocation_action", s.interrupted, "requeue"),
        *form(OWNERS, "allocation_action", s.on_faulty_gpu, "leave-faulty-gpu"),
        *form(OWNERS, "allocation_action", s.warned, "ask-extension", body=more),
        *form(OWNERS, "allocation_action", s.running, "release"),
        *form(OWNERS, "allocation_action", s.wide, "give-back", body={"gpus": s.spare_gpu.uuid}),
        *form(OWNERS, "allocation_action", s.queued, "shorten", body={"hours": 1}),
        *form(OWNERS, "allocation_action", s.queued, "cancel"),
        *form(STAFF, "allocation_action", s.queued, "advance", body=WHY),
        *form(STAFF, "allocation_action", s.queued, "postpone", body=UNTIL),
        *form(ADMIN, "allocation_action", s.queued, "move", body=WHY | {"node": s.node.pk}),
        *form(ADMIN, "allocation_action", s.paused, "resume"),
        *form(ADMIN, "allocation_action", s.running, "extend", body=WHY | {"hours": 1}),
        *form(ADMIN, "allocation_action", s.running, "exempt", body=UNTIL),
        *form(ADMIN, "allocation_action", s.running, "end-exemption", body=WHY),
        *form(ADMIN, "allocation_action", s.terminated, "lift-wait", body=WHY),
        *form(ADMIN, "allocation_action", s.terminated, "allow-borrowing", body=WHY),
        *form(ADMIN, "allocation_action", s.running, "stop", body=WHY),
        *form(ADMIN, "allocation_action", s.stuck, "force", body=WHY),
    ]


TABLES = [without_a_session, ones_own, cluster, projects, requests, allocations]
