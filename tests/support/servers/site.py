"""A whole installation with nothing of ours mocked. Only NVIDIA's library is a stand-in.

`serve` runs on the test's database, so a test acts and looks through the same services as a page.
"""

from django.db import connection

from core_app.models import Person
from scheduler_app.models import Node
from scheduler_app.services.inventory import confirm_gpus, issue_token, set_enforcement
from tests.node.rig import Job
from tests.support.nvml import StandInNvml
from tests.support.servers.processes import free_port
from tests.support.servers.served import Program, Served, url_of
from tests.support.servers.smtp import MailServer
from tests.support.world import World, fresh

# Uids with no passwd entry, which the worker reports as numbers.
STUDENT, TEAMMATE, OUTSIDER, STRANGER = 54331, 54332, 54333, 54334
BUSY = 95


class Site:
    """A served portal, its mail server, its nodes and their jobs."""

    def __init__(self, folder, cleanup, policy, **env):
        self.folder, self.cleanup, self.port = folder, cleanup, free_port()
        self.world = World(clock=None)
        self.world.set_policy(**policy)
        for name, uid in [("student", STUDENT), ("teammate", TEAMMATE), ("outsider", OUTSIDER)]:
            Person.objects.filter(username=name).update(unix_name=str(uid))
            getattr(self.world, name).refresh_from_db()
        self.smtp = MailServer()
        cleanup(self.smtp.close)
        self.env = env | {"DATABASE_URL": url_of(connection), "EMAIL_URL": self.smtp.url}
        self.env |= StandInNvml(folder / "portal", gpus=0).env  # whatever this machine really has
        self.nvmls, self.workers = {}, {}  # by node
        self.serve()

    def serve(self):
        self.portal = Served(self.folder / "data", "--port", self.port, **self.env)
        self.cleanup(self.portal.end)
        self.portal.ready()

    def until(self, condition, **options):
        return self.portal.until(condition, **options)

    def join(self, name, gpus):
        node, nvml = Node.objects.create(name=name), StandInNvml(self.folder / name, gpus)
        for index in range(gpus):
            nvml.set(index, utilization=BUSY)  # so that no clock runs before the test is ready
        token_file = self.folder / f"{name}.token"
        token_file.write_text(issue_token(self.world.sysadmin, node))
        flags = ("--portal", self.portal.url, "--token-file", token_file)
        flags += ("--docker-socket", self.folder / "no-docker")
        self.nvmls[node] = nvml
        self.workers[node] = Program(self.folder, "node_worker", *flags, **nvml.env)
        self.cleanup(self.workers[node].end)
        self.until(lambda: node.gpus.count() == gpus)
        confirm_gpus(self.world.sysadmin, node)
        set_enforcement(self.world.sysadmin, node, True)
        return fresh(node)

    def launch(self, uid, gpu):
        job = Job(uid)
        self.cleanup(job.child.stdout.close)
        self.cleanup(job.end)
        self.nvmls[gpu.node].set(gpu.uuid, pids=[job.pid])
        self.until(lambda: [seen["pid"] for seen in fresh(gpu).processes or []] == [job.pid])
        return job

    def work(self, allocation):
        """Once it starts, its requester launches a job."""
        self.until(lambda: fresh(allocation).state == "active")
        return self.launch(int(allocation.requester.unix_name), allocation.bound_gpus().get())

    def start(self, person, node):
        allocation = self.world.allocate(person, node=node)
        return allocation, self.work(allocation)

    def use(self, allocation, utilization):
        for gpu in allocation.bound_gpus():
            self.nvmls[gpu.node].set(gpu.uuid, utilization=utilization)

    def copies(self, mail):
        """What the mail server has accepted of one row of the outbox."""
        return [message for message in self.smtp.messages if is_copy(message, mail)]

    def received(self, kind):
        """What the mail server has of that kind, by recipient."""
        return {copy["To"]: copy for mail in self.world.mails(kind) for copy in self.copies(mail)}


def is_copy(message, mail):
    return message["Message-ID"].strip() == fresh(mail).message_id
