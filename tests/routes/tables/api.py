"""The REST API, with the routes of nodes and gateways."""

from tests.routes.roles import (
    ADMIN,
    ANYONE,
    AUTHOR,
    GATEWAY,
    INSIDERS,
    LEADERS,
    MANAGERS,
    NODES,
    OWNERS,
    PEOPLE,
    READERS,
    STAFF,
    TEAM,
)
from tests.routes.route import delete, get, patch, post, put
from tests.routes.tables.pages import UNTIL, WHY
from tests.support.api_scene import evidence, report_of

LISTS = "request allocation warning extension maintenance node project decision"


def everyones(world, s):
    return [
        *(get(PEOPLE, f"v1:{name}-list") for name in LISTS.split()),  # of what each may see
        get(PEOPLE, "v1:me"),
        get(PEOPLE, "v1:board"),
        get(INSIDERS, "v1:timeline"),
        get(ANYONE, "/api/v1/no-such-route/", answers=404),
        get(INSIDERS, "v1:report-usage", query={"by": "project"}),
        get(INSIDERS, "v1:report-unbooked"),
        get(READERS, "v1:decision-detail", s.decision),
    ]


def requests(world, s):
    draft, note = {"project": s.project.pk, "title": "Draft"}, {"review_note": "Because."}
    meeting = {"starts_at": "2027-03-03T10:00"}
    return [
        post(TEAM, "v1:request-list", body=draft, refuses=400, only=INSIDERS),
        get(READERS, "v1:request-detail", s.submitted),
        patch(AUTHOR, "v1:request-detail", s.draft, body={"gpus": 2}),
        post(AUTHOR, "v1:request-submit", s.draft),
        post(LEADERS | ADMIN, "v1:request-endorse", s.awaiting, body=WHY),
        post(LEADERS | ADMIN, "v1:request-return", s.awaiting, body=WHY),
        post(AUTHOR, "v1:request-reopen", s.submitted),
        post(OWNERS, "v1:request-withdraw", s.submitted),
        post(AUTHOR, "v1:request-attachments", s.draft, body={"files": evidence()}),
        get(READERS, "v1:request-attachment", s.draft, s.file),
        delete(AUTHOR, "v1:request-attachment", s.draft, s.file),
        get(STAFF, "v1:request-node-options", s.submitted),
        post(ADMIN, "v1:request-review", s.submitted),
        post(ADMIN, "v1:request-approve", s.submitted, body={"priority": "P2"}),
        post(ADMIN, "v1:request-reject", s.submitted, body=note),
        post(ADMIN, "v1:request-request-changes", s.submitted, body=note),
        post(ADMIN, "v1:request-grant-trial", s.submitted, body={"priority": "P2"}),
        get(READERS, "v1:request-trials", s.tried),
        post(ADMIN, "v1:request-schedule-meeting", s.submitted, body=meeting),
        post(ADMIN, "v1:request-cancel-meeting", s.submitted),
        post(ADMIN, "v1:request-record-meeting-notes", s.submitted, body={"notes": "Agreed."}),
        get(READERS, "v1:request-comments", s.submitted),
        post(TEAM | ADMIN, "v1:request-comments", s.submitted, body={"text": "Any news?"}),
        get(READERS, "v1:request-summaries", s.finished),
        get(READERS, "v1:request-decisions", s.submitted),
    ]


def allocations(world, s):
    entry = {"project": s.project.pk, "requester": "student", "title": "Moved in", "hours": 2}
    more = {"allocation": s.warned.pk, "hours": 1, "justification": "Not converged."}
    return [
        post(ADMIN, "v1:allocation-list", body=entry),
        post(ADMIN, "v1:allocation-enter-running", body=entry | {"running_on": [s.free_gpu.uuid]}),
        get(READERS, "v1:allocation-detail", s.terminated),
        get(READERS, "v1:allocation-detail", s.on_slurm),
        get(READERS, "v1:allocation-readings", s.running),
        get(READERS, "v1:allocation-decisions", s.running),
        get(READERS, "v1:allocation-longest-extension", s.running),
        post(MANAGERS, "v1:allocation-release", s.running, body=WHY),
        post(MANAGERS, "v1:allocation-release", s.wide, body=WHY | {"gpus": [s.spare_gpu.uuid]}),
        post(MANAGERS, "v1:allocation-shorten", s.running, body=WHY | {"hours": 30}),
        post(MANAGERS, "v1:allocation-start-now", s.queued),
        post(MANAGERS, "v1:allocation-requeue", s.interrupted),
        post(OWNERS, "v1:allocation-requeue", s.on_faulty_gpu),
        post(ADMIN, "v1:allocation-stop", s.running, body=WHY),
        post(ADMIN, "v1:allocation-force-release", s.stuck, body=WHY),
        post(ADMIN, "v1:allocation-resume", s.paused),
        post(ADMIN, "v1:allocation-exempt", s.running, body=UNTIL),
        post(ADMIN, "v1:allocation-end-exemption", s.running, body=WHY),
        post(ADMIN, "v1:allocation-lift-wait", s.terminated, body=WHY),
        post(ADMIN, "v1:allocation-allow-borrowing", s.terminated, body=WHY),
        post(
            {"student", *LEADERS},
            "v1:loans",
            body={"project": s.project.pk},
            refuses=409,
            only={"teammate"},  # who may not borrow after a termination
        ),
        get(INSIDERS, "v1:loan-availability"),
        post(STAFF, "v1:allocation-advance", s.queued, body=WHY),
        post(STAFF, "v1:allocation-postpone", s.queued, body=UNTIL),
        post(ADMIN, "v1:allocation-move", s.queued, body=WHY | {"node": "alpha"}),
        post(ADMIN, "v1:allocation-extend", s.running, body=WHY | {"hours": 1}),
        get(READERS, "v1:warning-detail", s.warning),
        get(READERS, "v1:warning-countdown", s.warning),
        post(TEAM, "v1:warning-acknowledge", s.warning),
        post(TEAM, "v1:warning-ask-exemption", s.warning, body=UNTIL),
        post(ADMIN, "v1:warning-grant-exemption", s.plea),
        post(MANAGERS, "v1:extension-list", body=more, refuses=404, only=PEOPLE - READERS),
        get(READERS, "v1:extension-detail", s.extension),
        post(ADMIN, "v1:extension-grant", s.extension),
        post(ADMIN, "v1:extension-deny", s.extension, body=WHY),
    ]


def terminal(world, s):
    hidden = {"refuses": 404, "only": PEOPLE}
    return [
        post(ANYONE, "v1:login", body={"host": "laptop"}),
        post(ANYONE, "v1:login-token", body={"secret": s.login.secret}, answers=202, writes=False),
        post(PEOPLE, "v1:logout"),
        get(TEAM, "v1:allocation-launch", s.running, query={"host": "alpha"}),
        get(TEAM, "v1:allocation-launch", s.on_slurm),
        get(READERS, "v1:allocation-runs", s.running),
        post(TEAM, "v1:allocation-runs", s.running, body={"host": "alpha"}),
        post(AUTHOR, "v1:run-heartbeat", s.run, **hidden),
        post(AUTHOR, "v1:run-finish", s.run, body={"exit_status": 0}, **hidden),
        post(AUTHOR, "v1:run-release", s.run, writes=False, **hidden),  # it has not succeeded
    ]


def hardware(world, s):
    times = {"nodes": ["alpha"], "starts_at": "2027-03-20T10:00", "ends_at": "2027-03-21T10:00"}
    return [
        post(ADMIN, "v1:maintenance-list", body=WHY | times),
        get(PEOPLE, "v1:maintenance-detail", s.window),
        patch(ADMIN, "v1:maintenance-detail", s.window, body=WHY),
        post(ADMIN, "v1:maintenance-cancel", s.window),
        post(ADMIN, "v1:node-list", body={"name": "omega"}),
        get(PEOPLE, "v1:node-detail", s.node),
        post(ADMIN, "v1:node-issue-token", s.node),
        post(ADMIN, "v1:node-revoke-token", s.node),
        post(ADMIN, "v1:node-confirm-gpus", s.new_node),
        post(ADMIN, "v1:node-retire-gpu", s.node, body={"uuid": s.free_gpu.uuid}),
        get(PEOPLE, "v1:node-detail", s.sick_node),
        post(ADMIN, "v1:node-return-gpu", s.sick_node, body={"uuid": s.gpu_fault.subject}),
        post(
            ADMIN,
            "v1:node-accept-finding",
            s.sick_node,
            body={"code": s.full_disk.code, "subject": s.full_disk.subject},
        ),
        post(ADMIN, "v1:node-set-enforcement", s.node, body={"enforced": False}),
        post(ADMIN, "v1:node-set-lending", s.node, body={"lending": False}),
        post(ADMIN, "v1:node-set-unbooked-use", s.node, body={"action": "stop"}),
        post(ADMIN, "v1:node-stop-process", s.node, body=WHY | s.squatter),
        # Nothing is lent while the restore is unconfirmed.
        post(
            INSIDERS,
            "v1:node-borrow-in-use",
            s.node,
            body={"project": s.project.pk},
            answers=409,
            writes=False,
        ),
        post(ADMIN, "v1:node-take-out-of-service", s.node, body=WHY),
        post(ADMIN, "v1:node-return-to-service", s.broken_node),
    ]


def projects(world, s):
    who, off = LEADERS | ADMIN, {"endorsement_required": False}
    return [
        post(ADMIN, "v1:project-list", body={"name": "Glaciers", "pi": "outsider"}),
        get(READERS, "v1:project-detail", s.project),
        patch(ADMIN, "v1:project-detail", s.project, body={"pi": "outsider"}),
        get(READERS, "v1:project-budgets", s.project),
        post(who, "v1:project-set-endorsement", s.project, body=off),
        put(who, "v1:project-member", s.project, "outsider"),
        delete(who, "v1:project-member", s.project, "teammate"),
    ]


def people(world, s):
    return [
        get(STAFF, "v1:person-list"),
        post(ADMIN, "v1:person-list", body={"username": "ana", "email": "ana@example.org"}),
        get(STAFF, "v1:person-detail", world.student),
        patch(ADMIN, "v1:person-detail", world.student, body={"is_active": False}),
        patch(ADMIN, "v1:person-detail", world.coordinator, body={"role": "sysadmin"}),
        post(ADMIN, "v1:person-invite", s.invited),
    ]


def inbox(world, s):
    mail, hidden = world.student.mails.first(), {"refuses": 404, "only": INSIDERS}
    return [
        get(INSIDERS, "v1:inbox-list"),
        get(AUTHOR, "v1:inbox-detail", mail, **hidden),
        post(AUTHOR, "v1:inbox-mark-read", mail, **hidden),
        post(INSIDERS, "v1:inbox-mark-all-read"),
    ]


def machines(world, s):
    use = {"event_id": "call-1", "project": s.project.pk, "tokens": 9, "at": world.now.isoformat()}
    return [
        post(NODES, "api-node-report", body=report_of(s.alpha, world.now), refuses=401),
        post(GATEWAY, "v1:gateway-use", body=use, refuses=401),
        get(GATEWAY, "v1:gateway-quota", s.project, refuses=401),
    ]


TABLES = [everyones, requests, allocations, terminal, hardware, projects, people, inbox, machines]
