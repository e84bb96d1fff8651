"""The admin. A coordinator reads it, and only a sysadmin changes anything."""

from django.contrib.contenttypes.models import ContentType
from django.test import Client
from django.urls import reverse

from core_app.models import Mail, Policy
from tests.routes.roles import ADMIN, ANYONE, NOBODY, STAFF
from tests.routes.route import LOGIN, form, get, post
from tests.routes.tables.pages import NEW_PASSWORD, PASSWORDS, WHY
from tests.support.api_scene import evidence


def model(row, add=None, change=None, delete=False, leads_elsewhere=(), gives_a_page=()):
    """The admin's routes for a model. `add` and `change` are its forms' data, if it has them."""
    app, name = row._meta.app_label, row._meta.model_name

    def read(view, *args):
        answers = 302 if view in leads_elsewhere else 200
        return get(STAFF, f"admin:{app}_{name}_{view}", *args, answers=answers)

    adding = {"body": add, "answers": 200 if "add" in gives_a_page else None}
    return [
        read("changelist"),
        read("change", row),
        read("history", row),
        get(STAFF, f"/admin/{app}/{name}/{row.pk}/", answers=302),
        *form(ADMIN if add else NOBODY, f"admin:{app}_{name}_add", **adding),
        *([post(ADMIN, f"admin:{app}_{name}_change", row, body=change)] if change else []),
        *form(ADMIN if delete else NOBODY, f"admin:{app}_{name}_delete", row, body={"post": "yes"}),
    ]


def as_shown(world, row):
    """What a browser would send back from the row's page, untouched."""
    client = Client()
    client.force_login(world.sysadmin)
    name = f"admin:{row._meta.app_label}_{row._meta.model_name}_change"
    page = client.get(reverse(name, args=[row.pk])).context
    forms = [page["adminform"].form]
    for inline in page["inline_admin_formsets"]:
        forms += [inline.formset.management_form, *inline.formset.initial_forms]
    values = {field.html_name: field.value() for each in forms for field in each}
    values["memberships-TOTAL_FORMS"] = values.get("memberships-INITIAL_FORMS")
    return {name: value for name, value in values.items() if not (value is None or value is False)}


def site(world, s):
    search = {"app_label": "core", "model_name": "project", "field_name": "pi"}
    kind = ContentType.objects.get_for_model(s.running)
    login = {"username": "sysadmin", "password": "password"}
    nodes = evidence(
        "nodes.csv",
        b"name,gpu_model,gpus,vram_gb,cpus,ram_gb,storage_gb\nomega,A40,2,48,8,64,500\n",
    )
    return [
        *form(ANYONE, "admin:login", body=login),
        post(STAFF, "admin:logout", answers=LOGIN, writes=False, refuses=302),
        get(STAFF, "admin:index"),
        get(ADMIN, "admin:index", query={"part": "checklist"}),
        get(STAFF, "admin:app_list", "core"),
        get(STAFF, "admin:status"),
        *form(ADMIN, "admin:restored", body={"confirmed": f"{s.paused.code} {s.stuck.code}"}),
        get(STAFF, "admin:jsi18n"),
        get(STAFF, "admin:autocomplete", query=search | {"term": "stu"}),
        get(STAFF, "admin:view_on_site", kind, s.running, answers=302),
        get(STAFF, "/admin/no-such-page/", answers=404),
        *form(STAFF, "admin:password_change", body=PASSWORDS),
        get(STAFF, "admin:password_change_done"),
        post(ADMIN, "admin:test_mail"),
        *form(ADMIN, "admin:import", "nodes", body={"file": nodes}, answers=200),
        get(ADMIN, "admin:import", "people"),
        get(ADMIN, "admin:import", "allocations"),
        get(ADMIN, "admin:import_template", "people", "xlsx"),
    ]


def people(world, s):
    alone = {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}
    person = {"username": "ana", "email": "ana@example.org", "language": "es", "role": "researcher"}
    project = alone | {"name": "Tides", "pi": world.pi.pk}
    password = dict.fromkeys(["password1", "password2"], NEW_PASSWORD["new_password1"])
    invite = {"action": "send_invitations", "index": 0, "_selected_action": s.invited.pk}
    policy = Policy.current()
    renamed = as_shown(world, world.student) | {"name": "Ana"}
    shorter = as_shown(world, policy) | {"max_hours": 500}
    return [
        *model(world.student, add=person | alone, change=renamed),
        # Django offers a coordinator no such action, and shows them the list.
        post(ADMIN, "admin:core_person_changelist", body=invite, refuses=200, only=STAFF),
        *form(ADMIN, "admin:auth_user_password_change", world.student, body=password),
        *model(s.empty_project, add=project, change=project, delete=True),
        *model(s.token, delete=True),
        *model(s.identity, delete=True),
        *form(ADMIN, "admin:core_identity_action", s.identity, "add", body=person),
        *form(
            ADMIN, "admin:core_identity_action", s.identity, "link", body={"person": world.pi.pk}
        ),
        *model(s.decision),
        *model(Mail.objects.first()),
        *model(policy, change=shorter, leads_elsewhere=["changelist"]),
    ]


def review(world, s):
    page, button = "admin:requests_app_gpurequest_change", "admin:requests_app_gpurequest_action"
    choices = {"priority": "P2", "review_note": "Because."}
    meeting = {"starts_at": "2027-03-03T10:00", "minutes": 30}
    return [
        *model(s.submitted, change=choices | {"decision": "save"}),
        get(STAFF, page, s.submitted, headers={"HX-Request": "true"}),
        *(
            post(ADMIN, page, s.submitted, body=choices | {"decision": decision})
            for decision in ("approve", "trial", "changes", "reject")
        ),
        *form(ADMIN, button, s.submitted, "meeting", body=meeting),
        *form(ADMIN, button, s.submitted, "notes", body={"notes": "Agreed."}),
        *form(ADMIN, button, s.submitted, "cancel-meeting"),
    ]


def allocations(world, s):
    entry = {"project": s.project.pk, "requester": world.student.pk, "title": "Moved in"}
    entry |= {"priority": "P2", "hours": 2}
    enter, button = "admin:scheduler_app_allocation_add", "admin:scheduler_app_extension_action"
    return [
        *model(s.running, add=entry | {"running_on": s.free_gpu.uuid}, leads_elsewhere=["change"]),
        *form(ADMIN, enter, query={"queued": 1}, body=entry | {"gpus": 1}),
        *model(s.warning, leads_elsewhere=["change"]),
        *model(s.extension),
        *form(ADMIN, button, s.extension, "grant"),
        *form(ADMIN, button, s.extension, "deny", body=WHY),
    ]


def hardware(world, s):
    node, window = "admin:scheduler_app_node_action", "admin:scheduler_app_maintenancewindow_action"
    times = WHY | {"nodes": "alpha", "starts_at": "2027-03-20T10:00", "ends_at": "2027-03-21T10:00"}
    sizes = as_shown(world, s.new_node) | {"storage_gb": 500}
    return [
        *model(s.new_node, add=sizes | {"name": "omega"}, change=sizes, delete=True),
        get(STAFF, "admin:scheduler_app_node_change", s.node),
        post(ADMIN, "admin:node_join", s.node, answers=200),
        post(ADMIN, node, s.new_node, "confirm"),
        *form(ADMIN, node, s.unsized_node, "confirm-with-size", body={"vram_gb": 96}),
        *form(ADMIN, node, s.new_node, "enforce"),
        *form(ADMIN, node, s.node, "observe"),
        *form(ADMIN, node, s.new_node, "lend"),
        *form(ADMIN, node, s.node, "stop-lending"),
        *form(ADMIN, node, s.node, "unbooked-use", body={"action": "stop"}),
        *form(ADMIN, node, s.node, "out-of-service", body=WHY),
        post(ADMIN, node, s.broken_node, "in-service"),
        *form(ADMIN, node, s.node, "revoke"),
        post(ADMIN, "admin:gpu_action", s.new_gpu, "confirm"),
        *form(ADMIN, "admin:gpu_action", s.free_gpu, "retire"),
        get(STAFF, "admin:scheduler_app_node_change", s.sick_node),
        *model(s.gpu_fault, leads_elsewhere=["change"]),
        *form(ADMIN, "admin:scheduler_app_healthfinding_action", s.gpu_fault, "return"),
        *form(ADMIN, "admin:scheduler_app_healthfinding_action", s.full_disk, "accept"),
        *model(s.window, add=times, change=times),
        *form(ADMIN, window, s.window, "cancel"),
        *form(ADMIN, window, s.window_under_way, "finish"),
    ]


def budgets(world, s):
    terms = as_shown(world, s.budget) | {"amount": 500}
    new = terms | {"project": world.other_project.pk, "unit": "tokens"}
    return [
        *model(s.budget, add=new, change=terms, delete=True),
        *model(s.gateway, add={"name": "Speech"}, gives_a_page=["add"]),
        *form(ADMIN, "admin:scheduler_app_gateway_action", s.gateway, "issue", answers=200),
        *form(ADMIN, "admin:scheduler_app_gateway_action", s.gateway, "revoke"),
    ]


TABLES = [site, people, review, allocations, hardware, budgets]
