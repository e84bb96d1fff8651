import pytest

from core_app.models import Decision
from scheduler_app.models import Node
from scheduler_app.queries.snapshot import machines
from scheduler_app.services.inventory import confirm_gpus
from tests.cluster_portal.imports.support import CLEAN_NODES, NODES_HEADER
from tests.pages.scene import words
from tests.support.workbooks import saved, workbook
from tests.support.world import A40, Server, faults, fresh

SPANISH = (
    "\ufeffNodos del clúster;;\r\n\r\n"
    "Nombre;Modelo de GPU;N° de GPU;VRAM (GB);Núcleos;RAM (GB);Almacenamiento (GB)\r\n"
    "NODO-01;A100;8;40 GB;64;512,0;8 000\r\n;;;;;;\r\nNODO-02;A40;4;48gb;32;256 GB;4000\r\n"
)


def in_a_workbook():
    rows = [[int(c) if c.isdigit() else c for c in line.split(",")] for line in CLEAN_NODES.split()]
    return saved(workbook(Notes=[["Ask Ana"]], Nodes=rows))


@pytest.mark.parametrize("content", [lambda: CLEAN_NODES, lambda: SPANISH, in_a_workbook])
def test_the_nodes_are_printed_as_read_and_stored(command, content):
    command.run("nodes", content())
    assert command.printed == CLEAN_NODES
    fields = ("name", "gpu_model", "listed_gpus", "vram_gb", "cpus", "ram_gb", "storage_gb")
    assert list(Node.objects.values_list(*fields)) == [
        ("NODO-01", "A100", 8, 40, 64, 512, 8000),
        ("NODO-02", "A40", 4, 48, 32, 256, 4000),
    ]


def test_a_dry_run_prints_the_same_and_stores_nothing(command):
    assert command.changes_nothing("nodes", CLEAN_NODES, "--dry-run")
    assert command.printed == CLEAN_NODES
    assert "New: 2. This was a dry run" in command.said


def test_a_second_import_changes_nothing(command):
    command.run("nodes", CLEAN_NODES)
    assert command.changes_nothing("nodes", CLEAN_NODES.replace("NODO", "nodo"))
    assert command.said == "Unchanged: 2.\n"


def test_a_change_is_shown_and_logged_and_what_the_file_omits_stays(world, command):
    command.run("nodes", CLEAN_NODES)
    command.run("nodes", NODES_HEADER + "NODO-01,A100,8,40,96,512,8000", "--as", "sysadmin")
    assert "Row 2, node NODO-01: cpus: 64 → 96" in command.said
    last = Decision.objects.about(Node.objects.get(name="NODO-01")).first()
    assert (last.act, last.actor, last.detail) == ("imported", world.sysadmin, "cpus: 64 → 96")
    assert Node.objects.count() == 2


def test_listed_gpus_cannot_be_booked_or_enforced_until_they_are_seen(world, command, visit):
    command.run("nodes", CLEAN_NODES)
    assert "Nothing can be booked on a new node yet" in command.said
    assert machines() == {}
    assert "The cluster has no GPUs yet" in str(faults(world.submit))
    assert not any(node.enforced for node in Node.objects.all())
    home = visit(world.sysadmin).get("/admin/")
    assert "Awaits its worker NODO-01 : 0 of 8 listed GPUs reported" in words(home)
    assert not visit(world.sysadmin).get("/admin/?part=checklist").context["observed_nodes"]


def test_what_is_reported_and_confirmed_outranks_the_file(world, command, visit):
    server = Server("NODO-01", 7, A40)
    command.run("nodes", CLEAN_NODES)
    server.report()
    confirm_gpus(world.sysadmin, server.node)
    assert "GPUs missing NODO-01 : 7 of 8" in words(visit(world.sysadmin).get("/admin/"))
    assert command.changes_nothing("nodes", CLEAN_NODES)
    assert "says 8 × A100 40 GB. The portal keeps the confirmed 7 × A40 48 GB" in command.said


def test_an_import_leaves_enforcement_and_the_token_as_they_are(world, command):
    node = world.add_server("NODO-01").node
    Node.objects.update(token_hash="kept")
    command.run("nodes", CLEAN_NODES)
    assert (fresh(node).enforced, fresh(node).token_hash) == (True, "kept")
    assert fresh(node).storage_gb == 8000


def test_every_faulty_row_is_listed_and_nothing_is_stored(command):
    faulty = [
        ("a b,A100,8,40,64,512,8000", "name 'a b': Use letters, digits"),
        ("c,A100,8,40,64,512,8.000", "storage_gb '8.000' must be written without a thousands"),
        ("nodo-01,A100,8,40,64,512,8000", "name 'nodo-01' is also on row 2"),
        ("d,A100,8,40,5,64,512,8000", "it has 8 cells, and the header 7"),
        ("e,A100,8,40,64,512,1e30", "storage_gb '1e30' is too large"),
        (f"f,{'x' * 61},8,40,64,512,8000", "at most 60 characters"),
        ("g,A\x00,8,40,64,512,8000", "contains a control character"),
    ]
    command.refuses_each("nodes", CLEAN_NODES, faulty)


def test_too_many_rows_are_refused(command):
    rows = "".join(f"n{number},A100,8,40,64,512,8000\n" for number in range(5001))
    assert "more than 5000 rows" in command.refusal("nodes", NODES_HEADER + rows)


def test_only_a_sysadmin_can_be_named_for_it(command):
    assert "is not an active sysadmin" in command.refusal(
        "nodes", CLEAN_NODES, "--as", "coordinator"
    )
