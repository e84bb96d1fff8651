import re
from datetime import timedelta

import pytest
from django.urls import reverse

from core_app.models import Person, Policy
from core_app.models.tokens import digest
from scheduler_app.models import Allocation, Node
from tests.pages.scene import words
from tests.support.html_forms import as_shown
from tests.support.world import HOUR, Server, fresh

POLICY = "/admin/core/policy/1/change/"
NO_MEMBERSHIPS = {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}


@pytest.fixture
def admin(world, visit):
    return visit(world.sysadmin)


def node_action(node, slug):
    return reverse("admin:scheduler_app_node_action", args=[node.pk, slug])


def test_the_checklist_ticks_each_step_once_it_is_seen_done(world, admin):
    def done():
        steps = admin.get("/admin/?part=checklist").context["done"]
        return [step for step, done in steps.items() if done]

    assert done() == ["people"]
    admin.post(reverse("admin:test_mail"))
    assert done() == ["people"]
    world.sweep()
    server = Server("alpha", 2)
    server.report()
    assert done() == ["mail", "people"]
    admin.post(node_action(server.node, "confirm"))
    admin.post(node_action(server.node, "enforce"))
    assert done() == ["mail", "nodes", "people", "enforcement"]


def test_the_checklist_arrives_below_everything_so_that_no_link_moves(admin):
    page = admin.get("/admin/").text
    assert page.index("Requests to review") < page.index("all-clear") < page.index("part=checklist")


def test_sending_the_test_mail_is_acknowledged_at_the_top_of_the_page(admin):
    page = admin.post(reverse("admin:test_mail"), follow=True)
    assert "The test message is queued" in words(page)


def test_the_first_login_points_to_the_checklist_until_there_are_gpus(world, admin):
    assert "Set-up checklist" in admin.get("/").text
    world.add_server()
    assert "Set-up checklist" not in admin.get("/").text


def test_the_admin_says_when_there_is_no_mail_server_or_sweep(world, admin, settings):
    settings.MAIL_SERVER = False
    world.sweep()
    world.clock.shift(HOUR)
    assert "There is no mail server" in words(admin.get("/admin/?part=checklist"))
    assert "background worker last ran" in words(admin.get("/admin/"))


def test_a_new_node_gets_three_commands_with_a_token_shown_once(admin):
    admin.post("/admin/scheduler_app/node/add/", {"name": "gamma", "storage_gb": 500})
    node = Node.objects.get()
    page = admin.post(reverse("admin:node_join", args=[node.pk]))
    token = re.search(r"echo (\S+)", page.text)[1]
    assert page.text.count('class="copyable"') == 3
    assert fresh(node).token_hash == digest(token)
    assert token not in admin.get(node.get_absolute_url()).text


def test_editing_a_node_leaves_its_enforcement_and_readings_alone(world, admin):
    node = world.add_server().node
    typed = {"name": "alpha", "gpu_model": "A100", "vram_gb": 40, "cpus": 60, "ram_gb": 500}
    admin.post(node.get_absolute_url(), typed | {"storage_gb": 9000})
    edited = fresh(node)
    assert (edited.cpus, edited.enforced, edited.seen_at) == (60, True, node.seen_at)


def test_what_is_already_running_is_entered_on_the_gpus_that_show_it(world, admin):
    server, address = world.add_server(enforced=False), "/admin/scheduler_app/allocation/add/"
    server.launch(server.cards[3:4], "student")
    server.report()
    assert "alpha · GPU 3 · in use by student" in admin.get(address).text
    typed = {"project": world.project.pk, "requester": world.student.pk, "title": "Moving in"}
    typed |= {"priority": "P2", "hours": 30, "started_at": "2027-03-01T04:00"}
    gpu = server.node.gpus.get(index=3)
    admin.post(address, typed | {"running_on": gpu.uuid})
    allocation = Allocation.objects.get()
    assert (list(allocation.bound_gpus()), allocation.remaining) == ([gpu], 24 * HOUR)
    refused = admin.post(f"{address}?queued", typed | {"gpus": 800})
    assert "At most 8 such GPUs" in refused.text


def policy_as_shown(admin):
    page = admin.get(POLICY)
    page.context = {"form": page.context["adminform"].form}
    return as_shown(page)


def test_every_number_of_the_policy_is_edited_in_plain_units_with_history(world, admin):
    Policy.current()
    shown = policy_as_shown(admin)
    assert (shown["holder_gap"], shown["firm_within"], shown["firm_after"]) == (
        "5 min",
        "24 h",
        "7 d",
    )
    unset = {"id", "approve_small"}
    assert set(shown) == {field.name for field in Policy._meta.fields if field.editable} - unset
    assert admin.post(POLICY, shown | {"kill_after": "1 min 30 s"}).status_code == 302
    assert Policy.current().kill_after == timedelta(seconds=90)
    history = admin.get("/admin/core/policy/1/history/")
    assert len(history.context["changes"]) == 1
    assert "Time from TERM to KILL 5 min → 1 min 30 s sysadmin" in words(history)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"kill_after": "5"}, "with its unit"),
        ({"kill_after": "-5 min"}, "with its unit"),
        ({"extra_holidays": "17/9/2027"}, "is not a date"),
        ({"work_closes": "08:00"}, "must be later than"),
        ({"warn_after": 0}, "greater than or equal to 1"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(admin, typed, message):
    Policy.current()
    assert message in admin.post(POLICY, policy_as_shown(admin) | typed).text
    assert Policy.history.count() == 1


def test_a_person_is_added_in_one_step_and_unix_accounts_are_not_shared(admin):
    typed = {"username": "ana", "language": "es", "role": "researcher", **NO_MEMBERSHIPS}
    typed |= dict.fromkeys(["password1", "password2"], "tres tristes tigres")
    for taken, message in [("student", "already has this Unix"), ("root", "never signalled")]:
        assert message in admin.post("/admin/core/person/add/", typed | {"unix_name": taken}).text
    admin.post("/admin/core/person/add/", typed | {"unix_name": "ana"})
    assert Person.objects.get(unix_name="ana").check_password("tres tristes tigres")


def test_the_only_sysadmin_cannot_step_down(world, admin):
    typed = {"username": "sysadmin", "language": "en", "role": "researcher", "is_active": True}
    page = admin.post(f"/admin/core/person/{world.sysadmin.pk}/change/", typed | NO_MEMBERSHIPS)
    assert "only sysadmin" in page.text and fresh(world.sysadmin).is_sysadmin
