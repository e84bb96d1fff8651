"""A small centre to test in: fixed people, a clock, and nodes that report like real ones.

Only the GPUs and the clock are simulated. Reports go through the portal's own code.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from cluster_portal.sweep import sweep
from core_app.engine import mail_delivery
from core_app.models import Decision, Mail, Person, Policy, Project, Role
from monitoring_app.engine.intake import receive_report
from requests_app.services.review import Review, approve_request
from requests_app.services.submission import endorse_request, save_request
from scheduler_app.engine.displacement import Unconfirmed
from scheduler_app.models import Node
from scheduler_app.services.inventory import confirm_gpus, set_enforcement
from scheduler_app.services.loans import set_lending

START = datetime(2027, 3, 1, 13, tzinfo=UTC)  # a Monday, 10:00 in Santiago
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
A100 = ("NVIDIA A100-SXM4-40GB", 40960)
A40 = ("NVIDIA A40", 46068)
PIDS = count(1000)

COMPLETE = {
    "title": "Fine-tune a Spanish model",
    "objective": "Adapt it to clinical notes.",
    "gpus": 1,
    "hardware_justification": "The weights and the batch need 30 GB.",
    "method": "lora",
    "code_tested": True,
    "proof_of_concept": "Ran 200 steps on a workstation.",
    "hours": Decimal(24),
    "nights": True,
    "weekends": True,
    "holidays": True,
}


@dataclass
class Card:
    uuid: str
    utilization: float | None = 0
    memory_mib: int = 0  # sent in the readings of each minute
    used_mib: int = 0  # sent in the list of GPUs
    power_w: float | None = 100.0
    vitals: dict = field(default_factory=lambda: {"temperature_c": 40, "power_limit_w": 400.0})
    fault: str = ""
    processes: list | None = field(default_factory=list)


class Server:
    """A node and its worker. It obeys orders at once, unless `obeys` is off.

    With `vitals = None` it sends none, like a 0.2.0 worker.
    """

    def __init__(self, name, gpus, model=A100):
        self.node = Node.objects.create(name=name)
        self.model = model
        self.cards = [Card(f"GPU-{name}-{index}") for index in range(gpus)]
        self.online = self.obeys = True
        self.host = {"hostname": name, "cpus": 64, "ram_gb": 512, "driver": "580"}
        self.host |= {"user": "root", "signals_everyone": True}
        self.booted_at = timezone.now() - DAY
        self.vitals = {"boot": "first", "cpu_percent": 12.0, "ram_used_mib": 64 * 1024}
        self.vitals |= {"ram_total_mib": 512 * 1024, "ports": [], "loads": []}
        self.vitals["disks"] = [{"mount": "/", "used_mib": 400_000, "free_mib": 600_000}]
        self.orders = []
        self.notices = {}  # written on terminals, by id

    @property
    def uptime(self):
        return (timezone.now() - self.booted_at).total_seconds()

    def cards_of(self, allocation):
        uuids = {gpu.uuid for gpu in allocation.bound_gpus()}
        return [card for card in self.cards if card.uuid in uuids]

    def launch(self, cards, user, utilization=90, protected=False, **facts):
        process = {"pid": next(PIDS), "user": user, "protected": protected}
        process |= {"name": "python", "started": self.uptime}
        process |= {"stopped": False, "memory_mib": 1000} | facts
        for card in cards:
            card.processes.append(process)
            card.utilization = utilization
        return process

    def readings(self, minute):
        return [
            {"uuid": card.uuid, "minute": minute, "utilization": card.utilization, "samples": 12}
            | {"memory_mib": card.memory_mib, "power_w": card.power_w}
            for card in self.cards
        ]

    def report(self, readings=()):
        name, memory = self.model
        gpus = [
            {"uuid": card.uuid, "index": index, "name": name, "memory_mib": memory}
            | {"fault": card.fault, "processes": card.processes, "used_mib": card.used_mib}
            for index, card in enumerate(self.cards)
        ]
        report = {"host": self.host, "fault": "", "observed_at": timezone.now(), "gpus": gpus}
        if self.vitals is not None:
            each = [{"uuid": card.uuid} | card.vitals for card in self.cards]
            report["vitals"] = self.vitals | {"uptime": self.uptime, "gpus": each}
        reply = receive_report(self.node, report | {"readings": readings})
        self.orders = reply["orders"]
        self.node.refresh_from_db()
        for order in self.orders if self.obeys else []:
            self._obey(order)
        for stop in reply.get("stops", []) if self.obeys else []:
            self._stop(stop)
        self.notices |= {notice["id"]: notice for notice in reply.get("notices", [])}
        return reply

    def _processes_on(self, uuids):
        return [p for card in self.cards if card.uuid in uuids for p in card.processes or []]

    def _stop(self, stop):
        keys = ["container"] if "container" in stop else ["pid", "started", "user"]
        for process in self._processes_on(stop["gpus"]):
            named = all(process.get(key) == stop[key] for key in keys)
            allowed = stop["by_sysadmin"] or not process["protected"] or "labelled_for" in process
            if named and allowed and process not in self._processes_on(stop["spared_gpus"]):
                for card in self.cards:
                    if process in (card.processes or []):
                        card.processes.remove(process)
                        card.utilization = 0

    def _obey(self, order):
        spared = self._processes_on(order["spared_gpus"])
        for card in self.cards:
            for process in list(card.processes or []) if card.uuid in order["gpus"] else []:
                if (
                    process["user"] not in order["users"]
                    or process["protected"]
                    or process in spared
                ):
                    continue
                marked = process.get("marked_for") == order["allocation"]
                if order["action"] == "terminate_marked" and not marked:
                    continue
                if order["action"].startswith("terminate"):
                    card.processes.remove(process)
                else:
                    process["stopped"] = order["action"] == "pause"
                if order["action"] != "resume":
                    card.utilization = 0


class World:
    """`pi`, `student` and `teammate` share `project`; `outsider` leads `other_project`."""

    def __init__(self, clock):
        self.clock = clock
        self.servers = []
        self.sysadmin = self.person("sysadmin", role=Role.SYSADMIN)
        self.coordinator = self.person("coordinator", role=Role.COORDINATOR)
        self.visitor = self.person("visitor", role=Role.VISITOR)
        self.pi, self.student = self.person("pi"), self.person("student")
        self.teammate, self.outsider = self.person("teammate"), self.person("outsider")
        self.project = Project.objects.create(name="Clinical language", pi=self.pi)
        self.other_project = Project.objects.create(name="Glacier imagery", pi=self.outsider)
        for person in (self.student, self.teammate):
            self.project.memberships.create(person=person)

    @staticmethod
    def person(name, **fields):
        fields = {"email": f"{name}@example.org", "unix_name": name, "language": "en"} | fields
        return Person.objects.create_user(name, "password", **fields)

    @property
    def now(self):
        return timezone.now()

    def set_policy(self, **numbers):
        Policy.current()
        Policy.objects.update(**numbers)

    def add_server(self, name="alpha", gpus=8, model=A100, enforced=True):
        server = Server(name, gpus, model)
        server.report()
        confirm_gpus(self.sysadmin, server.node)
        set_enforcement(self.sysadmin, server.node, enforced)
        server.node.refresh_from_db()
        self.servers.append(server)
        return server

    def submit(self, who=None, **values):
        """A request that has reached the sysadmins."""
        who = who or self.student
        project = self.other_project if who == self.outsider else self.project
        request = save_request(who, None, COMPLETE | {"project": project} | values, submit=True)
        if request.state == "awaiting_pi":
            endorse_request(request.project.pi, request)
        request.refresh_from_db()
        return request

    def allocate(self, who=None, priority="P2", node=None, pinned_start=None, **values):
        review = Review(priority, node, pinned_start)
        return approve_request(self.sysadmin, self.submit(who, **values), review)

    def add_lender(self, name="alpha", gpus=8, **options):
        """A server that is open for loans."""
        server = self.add_server(name, gpus, **options)
        set_lending(self.sysadmin, server.node, True)
        server.node.refresh_from_db()
        return server

    def work(self, allocation, utilization=90):
        """Its requester launches a job on all of its GPUs."""
        for server in self.servers:
            if cards := server.cards_of(allocation):
                server.launch(cards, allocation.requester.unix_name, utilization)
                server.report()

    def use(self, allocation, utilization):
        for server in self.servers:
            for card in server.cards_of(allocation):
                card.utilization = utilization

    def advance_by_minutes(self, span, step=MINUTE):
        """Move the clock in steps. After each, the nodes send its readings and the portal sweeps.

        This is what happens in real life, and the slowest of the three ways to move the clock.
        """
        end = self.now + span
        while self.now < end:
            before = self.now.replace(second=0, microsecond=0)
            self.clock.shift(min(step, end - self.now))
            minutes = [before + n * MINUTE for n in range((self.now - before) // MINUTE)]
            for server in self.servers:
                if server.online:
                    server.report([row for minute in minutes for row in server.readings(minute)])
            self.sweep()

    def advance_at_once(self, span):
        """Move the clock in one step: every minute gets its reading, but there is one sweep.

        So a deadline inside the span is handled only at its end.
        """
        self.advance_by_minutes(span, step=span)

    def skip_unmeasured_to(self, moment):
        self.skip_unmeasured(moment - self.now)

    def skip_unmeasured(self, span):
        """Move the clock in one step with no readings, and sweep once. This is the fastest way.

        The minutes in between stay unknown, so the idle rule does not count them.
        """
        self.clock.shift(span)
        for server in self.servers:
            if server.online:
                server.report()
        self.sweep()

    def sweep(self):
        sweep()
        mail_delivery.deliver_due()

    def mails(self, kind, to=None):
        mails = Mail.objects.filter(kind=kind).order_by("pk")
        return list(mails.filter(recipient=to) if to else mails)

    def told(self, kind):
        """Who was sent that kind of mail, in order."""
        return [mail.recipient for mail in self.mails(kind)]


def santiago(*parts):
    return datetime(*parts, tzinfo=ZoneInfo("America/Santiago"))


def preview(act, *arguments, **options):
    with pytest.raises(Unconfirmed) as caught:
        act(*arguments, **options)
    return caught.value


def confirm(act, *arguments, **options):
    """Do it, confirming the preview if there is one."""
    try:
        return act(*arguments, **options)
    except Unconfirmed as shown:
        return act(*arguments, **options, confirmed=shown.fingerprint)


def faults(act, *arguments, **options):
    """The validation errors that a service raises, by field."""
    with pytest.raises(ValidationError) as caught:
        act(*arguments, **options)
    by_field = ValidationError(caught.value.update_error_dict({})).message_dict
    return {name: " ".join(messages) for name, messages in by_field.items()}


def log(subject):
    """The decisions about something, oldest first."""
    return [(row.act, row.actor, row.reason) for row in Decision.objects.about(subject).reverse()]


def acts(subject):
    return [act for act, _actor, _reason in log(subject)]


def outcome(allocation):
    allocation = fresh(allocation)
    return allocation.state, allocation.end_reason


def fresh(row):
    return type(row).objects.get(pk=row.pk)
