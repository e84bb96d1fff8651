"""Test data on which every route can succeed."""

from contextlib import contextmanager
from types import SimpleNamespace

from django.db import transaction

from core_app.models import ApiToken, Decision, Identity, Person, Project
from core_app.services.chat import add_channel
from core_app.signin.codes import ask_for_code
from monitoring_app.engine import health
from monitoring_app.services.warnings import ask_exemption
from requests_app.models import GpuRequest
from requests_app.services.comments import add_comment
from requests_app.services.meetings import schedule_meeting
from requests_app.services.review import Review, grant_trial
from requests_app.services.submission import save_request
from scheduler_app.budgets.services import set_budget
from scheduler_app.models import Allocation, Gateway, MaintenanceWindow
from scheduler_app.services.allocations import exempt_allocation, release_allocation
from scheduler_app.services.extensions import request_extension
from scheduler_app.services.inventory import set_enforcement
from scheduler_app.services.maintenance import schedule_maintenance, take_out_of_service
from scheduler_app.services.restore import require_restore_confirmation
from scheduler_app.services.runs import start_run
from tests.pages.scene import SECRET
from tests.support.api_scene import evidence, idle
from tests.support.world import COMPLETE, DAY, HOUR, Server, confirm

TEXTS = dict.fromkeys(["title", "objective", "evidence", "launch_command"], SECRET)
PUBLIC = "<i>Power</i>"  # the reason for maintenance, which everyone reads


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def build(world):
    scene = SimpleNamespace(project=world.project)
    for part in (_people, _allocations, _hardware, _requests, _budgets):
        part(world, scene)
    # Last, since the next plan would put it back on a direct node.
    Allocation.objects.filter(pk=scene.on_slurm.pk).update(backend="slurm")
    process = scene.alpha.launch(scene.alpha.cards[-1:], "student")
    scene.squatter = {name: process[name] for name in ("pid", "started")}
    scene.alpha.report()
    scene.login = ask_for_code("laptop", "192.0.2.1")
    require_restore_confirmation(world.now - HOUR)
    return scene


def _people(world, scene):
    world.deputy, world.former = world.person("deputy"), world.person("former")
    members = world.project.memberships
    members.create(person=world.deputy, is_deputy=True)
    members.create(person=world.former, is_deputy=True, ends_on=(world.now - DAY).date())
    scene.member = members.get(person=world.teammate)
    trusting = Project.objects.create(name="Trusting", pi=world.pi, endorsement_required=False)
    for person in (world.student, world.teammate, world.deputy):
        trusting.memberships.create(person=person, is_deputy=person == world.deputy)
    scene.trusting_project = trusting
    scene.invited = Person.objects.create_user("invited", email="invited@example.org")
    scene.empty_project = Project.objects.create(name="Empty", pi=scene.invited)
    scene.identity = Identity.objects.create(issuer="https://id.example", subject="1", name=SECRET)
    scene.channel = add_channel(world.sysadmin, world.project, "json://127.0.0.1", "en")
    ApiToken.issue(world.student, SECRET)
    scene.token = world.student.api_tokens.get()


def _allocations(world, scene):
    """All are `student`'s, except that `teammate` bears the wait after a termination."""
    admin, scene.alpha = world.sysadmin, world.add_lender("alpha", 10)
    scene.terminated = idle(world, world.teammate, minutes=11, **TEXTS)
    scene.paused = idle(world, action="pause", minutes=11, **TEXTS)
    scene.running = world.allocate(hours=48, **TEXTS)
    world.work(scene.running)
    exempt_allocation(admin, scene.running, world.now + DAY, SECRET)
    scene.run = start_run(world.student, scene.running, host="alpha", folder=SECRET, command=SECRET)
    scene.extension = request_extension(world.student, scene.running, 2, SECRET)

    scene.broken_node, deaf = world.add_server("beta", 1).node, world.add_server("deaf", 1)
    scene.interrupted = world.allocate(node=scene.broken_node, **TEXTS)
    confirm(take_out_of_service, admin, scene.broken_node, f"A fan failed. {SECRET}")
    scene.stuck, deaf.obeys = world.allocate(node=deaf.node, **TEXTS), False
    world.work(scene.stuck)
    release_allocation(world.student, scene.stuck)
    scene.warned = idle(world, action="warn_only", minutes=11, **TEXTS)
    scene.warning = scene.warned.warnings.get()
    scene.pleading = idle(world, action="warn_only", minutes=11, **TEXTS)
    scene.plea = scene.pleading.warnings.get()
    ask_exemption(world.student, scene.plea, world.now + DAY, SECRET)
    _health(world, scene)
    scene.wide = world.allocate(gpus=2, **TEXTS)
    scene.spare_gpu = scene.wide.bound_gpus().last()
    scene.queued = world.allocate(earliest_start=world.now + 2 * HOUR, **TEXTS)
    scene.on_slurm = world.allocate(earliest_start=world.now + 5 * DAY, **TEXTS)


def _health(world, scene):
    sick = world.add_server("sick", 1)
    scene.sick_node, scene.on_faulty_gpu = sick.node, world.allocate(node=sick.node, **TEXTS)
    sick.cards[0].vitals["rows_failed"] = True
    sick.vitals["disks"] = [{"mount": "/scratch", "used_mib": 99, "free_mib": 1}]
    sick.report()
    health.sweep()
    scene.gpu_fault, scene.full_disk = sick.node.findings.order_by("-code")


def _hardware(world, scene):
    def window(node, start):
        return confirm(schedule_maintenance, world.sysadmin, [node], start, start + DAY, PUBLIC)

    scene.newcomer = Server("new", 1)
    scene.newcomer.report()
    scene.node, scene.new_node = scene.alpha.node, scene.newcomer.node
    set_enforcement(world.sysadmin, scene.new_node, False)
    unsized = Server("spark", 1, ("NVIDIA GB10", None))
    unsized.report()
    scene.unsized_node = unsized.node
    scene.free_gpu, scene.new_gpu = scene.node.gpus.last(), scene.new_node.gpus.get()
    scene.window = window(scene.node, world.now + 9 * DAY)
    scene.window_under_way = window(scene.broken_node, world.now + 3 * DAY)
    MaintenanceWindow.objects.filter(pk=scene.window_under_way.pk).update(starts_at=world.now)


def _requests(world, scene):
    values = COMPLETE | TEXTS | {"project": world.project}
    scene.draft = save_request(world.student, None, values, [evidence("a.html", SECRET.encode())])
    scene.file = scene.draft.attachments.get()
    scene.awaiting = save_request(world.student, None, values, submit=True)
    scene.submitted, scene.tried = world.submit(**TEXTS), world.submit(**TEXTS)
    scene.finished = GpuRequest.behind(scene.terminated)
    schedule_meeting(world.sysadmin, scene.submitted, world.now + DAY, place=SECRET)
    add_comment(world.sysadmin, scene.submitted, SECRET)
    grant_trial(world.sysadmin, scene.tried, Review("P2", review_note=SECRET))
    scene.decision = Decision.objects.about(scene.submitted).first()


def _budgets(world, scene):
    scene.gateway = Gateway.objects.create(name="Models")
    for unit in ("gpu_hours", "tokens"):
        scene.budget = set_budget(world.sysadmin, world.project, unit, SECRET, amount=10_000)
