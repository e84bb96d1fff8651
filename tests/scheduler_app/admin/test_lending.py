from django.urls import reverse

from core_app.models import Policy
from scheduler_app.services.loans import borrow
from tests.pages.scene import words
from tests.support.html_forms import form_in
from tests.support.world import MINUTE, fresh


def test_the_switch_says_what_it_waives_and_that_it_needs_enforcement(world, visit):
    node, admin = world.add_server(enforced=False).node, visit(world.sysadmin)

    def press(slug):
        address = reverse("admin:scheduler_app_node_action", args=[node.pk, slug])
        page = admin.get(address)
        admin.post(address, form_in(page))
        return words(page)

    asked = press("lend")
    assert "waives §4 (the request form) and §5 (review) on this node" in asked
    assert "only while enforcement is on" in asked
    assert "Lends once enforced" in admin.get(node.get_absolute_url()).text
    assert not admin.get("/admin/").context["any_node_lends"]()
    press("enforce")
    assert borrow(world.student).is_running
    press("stop-lending")
    assert not fresh(node).lending


def test_a_node_gets_an_ssh_address_and_a_note_and_cannot_lend_from_slurm(world, visit):
    node, admin = world.add_lender().node, visit(world.sysadmin)

    def save(**values):
        address = node.get_absolute_url()
        return admin.post(address, form_in(admin.get(address)) | values)

    refused = save(ssh_address="-oProxyCommand=x", backend="slurm").context["adminform"].form
    assert refused.errors.keys() == {"ssh_address", "backend"}
    save(ssh_address="alpha.example.org", note="Use /scratch.")
    node = fresh(node)
    assert (node.ssh_address, node.note, node.lending) == (
        "alpha.example.org",
        "Use /scratch.",
        True,
    )


def test_allocations_are_filtered_by_kind(world, visit):
    world.add_lender()
    approved, loan = world.allocate(), borrow(world.student)
    address = reverse("admin:scheduler_app_allocation_changelist")
    for kind, found in [("loan", [loan]), ("approved", [approved]), ("trial", [])]:
        page = visit(world.coordinator).get(address, {"kind": kind})
        assert list(page.context["cl"].result_list) == found


def test_the_checklist_asks_whether_to_lend_and_is_complete_without_it(world, visit):
    world.add_server()
    admin = visit(world.sysadmin)
    admin.post(reverse("admin:test_mail"))
    world.sweep()
    shown = words(admin.get("/admin/?part=checklist"))
    assert "4 / 4 No node lends" in shown and "Lend free GPUs? (optional)" in shown


def test_the_policy_reads_the_numbers_of_loans_with_their_units(world, visit):
    admin = visit(world.sysadmin)
    address = reverse("admin:core_policy_change", args=[Policy.current().pk])
    typed = {"loan_hours": "6 h", "loan_total_hours": "2 d", "recall_notice": "20 min"}
    typed |= {"loan_gpus_per_person": "2 GPUs", "loan_gpus_per_project": "6 GPU"}
    admin.post(address, form_in(admin.get(address)) | typed)
    assert Policy.objects.values_list(*typed).get() == (6, 48, 20 * MINUTE, 2, 6)
