"""One project with something of every kind in it, and the address of every page about that."""

import re
from decimal import Decimal
from types import SimpleNamespace

from django.apps import apps
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from cluster_portal.directory.views import ACTIONS as DIRECTORY_ACTIONS
from cluster_portal.imports.views import IMPORTERS
from core_app.models import ApiToken, FeedKey, Identity
from core_app.services.chat import add_channel, send_test
from core_app.views.projects import MEMBER_ACTIONS, PROJECT_ACTIONS
from requests_app.services.comments import add_comment
from requests_app.services.meetings import schedule_meeting
from requests_app.services.review import Review, grant_trial
from requests_app.services.submission import save_request
from requests_app.views import allocation_actions, request_actions
from scheduler_app.admin.nodes import GPU_ACTIONS
from scheduler_app.budgets.services import set_budget
from scheduler_app.models import Gateway
from scheduler_app.services.allocations import release_allocation
from scheduler_app.services.extensions import request_extension
from scheduler_app.services.loans import borrow
from scheduler_app.services.maintenance import schedule_maintenance
from scheduler_app.services.runs import finish_run, start_run
from tests.support.world import A40, COMPLETE, DAY, HOUR, MINUTE, fresh

SECRET = "<b>=1+1 secret</b>"  # in every text of the project's own
ESCAPED = "&lt;b&gt;=1+1 secret&lt;/b&gt;"


def build(world):
    world.set_policy(warn_after=6)
    alpha, beta = world.add_lender(gpus=2), world.add_server("beta", 2, A40)
    texts = dict.fromkeys(["title", "objective", "evidence", "launch_command"], SECRET)
    ended = world.allocate(gpu_model="A100", **texts)
    world.work(ended, utilization=40)
    facts = {"host": "alpha", "folder": SECRET, "command": SECRET, "git_commit": "c0ffee1" * 5}
    run = start_run(world.student, ended, **facts, git_dirty=True)
    world.advance_at_once(10 * MINUTE)
    finish_run(world.student, run, 0, stopped=False)
    release_allocation(world.student, ended, SECRET)
    world.advance_by_minutes(5 * MINUTE)  # the gap between holders
    assert fresh(ended).summary
    running = world.allocate(gpus=2, gpu_model="A100", hours=Decimal(48), **texts)
    world.work(running, utilization=1)
    queued = world.allocate(gpus=2, gpu_model="A100", **texts)
    loan = borrow(world.student, title=SECRET)  # it waits
    reviewed = world.submit(gpu_model="A40", **texts)
    grant_trial(world.sysadmin, reviewed, Review("P2", review_note=SECRET))
    schedule_meeting(world.sysadmin, reviewed, world.now + DAY, place=SECRET)
    add_comment(world.sysadmin, reviewed, SECRET)
    values = COMPLETE | texts | {"project": world.project}
    draft = save_request(world.student, None, values, [SimpleUploadedFile("a.html", b"secret")])
    awaiting = save_request(world.student, None, values, submit=True)
    extension = request_extension(world.student, running, Decimal(1), SECRET)
    start = world.now + 3 * DAY
    window = schedule_maintenance(world.sysadmin, [beta.node], start, start + HOUR, "<i>Fans</i>")
    ApiToken.issue(world.student, SECRET)
    feed_key = FeedKey.issue(world.student)
    Identity.objects.create(issuer="https://id.example", subject=SECRET, name=SECRET)
    send_test(world.sysadmin, add_channel(world.sysadmin, world.project, "json://127.0.0.1", "en"))
    set_budget(world.sysadmin, world.project, "gpu_hours", SECRET, amount=100)
    set_budget(world.sysadmin, world.project, "tokens", SECRET, amount=10_000)
    Gateway.objects.create(name=SECRET, token_hash="0" * 64)
    gamma = world.add_server("gamma", 2, ("NVIDIA L40S", 46068))
    squatter = gamma.launch(gamma.cards[-1:], "student")
    gamma.cards[0].vitals["rows_failed"] = True
    world.advance_by_minutes(8 * MINUTE)
    assert running.warnings.open().exists()
    return SimpleNamespace(**locals())


def addresses(world, scene):
    """(route, address) for every page and button."""
    found = []

    def add(route, *args, **query):
        found.append((route, reverse(route, args=args, query=query)))

    project, member = world.project.pk, world.project.memberships.get(person=world.teammate).pk
    file = scene.draft.attachments.get().pk
    for route in PLAIN:
        add(route)
    add("revoke_token", world.student.api_tokens.get().pk)
    add("project", project)
    for slug in PROJECT_ACTIONS:
        add("project_action", project, slug)
    for slug in MEMBER_ACTIONS:
        add("member_action", project, member, slug)
    for request in (scene.draft, scene.awaiting, scene.reviewed):
        add("request", request.pk)
        add("request_edit", request.pk)
        add("request_print", request.pk)
        add("admin:requests_app_gpurequest_change", request.pk)
        for slug in request_actions.ACTIONS:
            add("request_action", request.pk, slug)
    typed = {"project": project, "gpus": 2, "hours": 80}
    add("advice", **typed)
    add("advice_budget", **typed)
    add("advice_draft", scene.draft.pk, **typed)
    add("advice_team", scene.reviewed.pk)
    add("calendar_feed", key=scene.feed_key)
    for kind in ("csv", "xlsx"):
        for route in FILES:
            add(route, kind)
    add("meeting_file", scene.reviewed.pk)
    add("attachment", scene.draft.pk, file)
    add("attachment_remove", scene.draft.pk, file)
    for allocation in (scene.running, scene.queued, scene.ended, scene.loan):
        add("allocation", allocation.pk)
        for slug in allocation_actions.TEAM_ACTIONS | allocation_actions.STAFF_ACTIONS:
            add("allocation_action", allocation.pk, slug)

    add("unbooked-use", scene.gamma.node.pk)
    named = {name: scene.squatter[name] for name in ("pid", "started")}
    add("stop-process", scene.gamma.node.gpus.last().pk, **named)
    add("admin:node_join", scene.alpha.node.pk)
    for slug in IMPORTERS:
        add("admin:import", slug)
        add("admin:import_template", slug, "csv")
    add("admin:directory")
    for slug in DIRECTORY_ACTIONS:
        add("admin:directory_action", slug)
    add("admin:app_list", "core")
    add("admin:auth_user_password_change", world.student.pk)
    for slug in GPU_ACTIONS:
        add("admin:gpu_action", scene.beta.node.gpus.last().pk, slug)
    for model, model_admin in admin.site._registry.items():
        prefix = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        row = scene.reviewed if model is type(scene.reviewed) else model.objects.first()
        add(f"{prefix}_changelist")
        add(f"{prefix}_add")
        for view in ("change", "history", "delete"):
            add(f"{prefix}_{view}", row.pk)
        for slug in getattr(model_admin, "buttons", []):
            add(f"{prefix}_action", row.pk, slug)
    return found


FILES = [
    *["requests_file", "allocations_file"],
    *["report_file", "report_rows_file", "least_efficient_file", "unbooked_report_file"],
]
PLAIN = [
    *["home", "requests", "request_new", "allocations", "board", "timeline", "rules", "projects"],
    *["account", "inbox", "mark_read", "password_change", "password_reset", "login"],
    *["terminal_login", "mail_choices"],
    *["oidc_begin", "oidc_callback", "borrow", "reports", "least_efficient", "unbooked_report"],
    *["admin:index", "admin:test_mail", "admin:autocomplete", "admin:jsi18n", "admin:login"],
    *["admin:password_change", "admin:password_change_done", "admin:status", "admin:restored"],
]


def stored():
    """Everything in the database but sessions and logins."""
    return {
        model: [row | {"last_login": None} for row in model.objects.order_by("pk").values()]
        for model in apps.get_models()
        if model._meta.app_label != "sessions"
    }


def words(response):
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())
