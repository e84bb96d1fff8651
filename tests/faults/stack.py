"""The running production stack, with helpers to break each part and to check it afterwards."""

from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import httpx
import psutil
import psycopg2
from django.db import connection
from django.db.models import F
from django.utils import timezone

from core_app.engine.lock import plan_lock
from core_app.models import Mail, Pulse
from core_app.models.tokens import ApiToken
from requests_app.services.review import Review, approve_request
from scheduler_app.models import Allocation, Node
from scheduler_app.services.allocations import release_allocation
from tests.faults import invariants
from tests.support.servers.served import PLAIN_HTTP
from tests.support.servers.site import BUSY, Site
from tests.support.world import COMPLETE, fresh

SECOND = timedelta(seconds=1)
POLICY = {
    "minute_seconds": 1,
    "warn_after": 1,
    "remind_after": 1,
    "act_after": 2,
    "correction_window": 1,
    "idle_now_window": 1,
    "blind_minutes": 2,
    "blind_window": 3,
    "unaccepted_after": SECOND,
    "stuck_after": 2 * SECOND,
    "kill_after": SECOND / 4,
    "holder_gap": 0 * SECOND,
    "wait_after_termination": 0 * SECOND,
}


class Stack(Site):
    """An unrelated job runs on `alpha` all the time, beside a free GPU. Faults use `beta`."""

    def __init__(self, folder, cleanup, postgres, redis):
        self.postgres, self.redis = postgres, redis
        self.approved, self.jobs = [], {}
        # With its token replaced, `serve` leaves its own node worker off.
        Node.objects.create(name="portal", is_local=True)
        (folder / "data").mkdir()
        (folder / "data" / "node-token").write_text("replaced")
        env = {"REDIS_URL": redis.url, "EMAIL_TIMEOUT": 1, "PORTAL_WEB_WORKERS": 1}
        super().__init__(folder, cleanup, POLICY, **env)
        self.alpha, self.beta = self.join("alpha", gpus=2), self.join("beta", gpus=2)
        self.bystander = self.approve(self.world.teammate, self.alpha)
        self.work(self.bystander)

    def until(self, condition, **options):
        def watching():
            invariants.jobs_live_just_as_long_as_they_may(self.jobs)
            return condition()

        return super().until(watching, **options)

    def approve(self, person, node, **choices):
        request, review = self.world.submit(person), Review("P2", node, **choices)
        self.approved.append(approve_request(self.world.sysadmin, request, review))
        return self.approved[-1]

    def work(self, allocation):
        self.jobs[allocation] = super().work(allocation)

    def fill_beta(self):
        """Two running allocations, and a third that waits for a GPU of either."""
        world = self.world
        first, second = (self.approve(who, self.beta) for who in (world.outsider, world.student))
        self.work(first)
        self.work(second)
        # Exempt, since the stand-in GPU that it inherits may still be set to idle.
        following = self.approve(world.teammate, self.beta, exempt=True, review_note="Bursty.")
        assert following.is_waiting
        return first, second, following

    def run_out(self, allocation):
        """Move its end to now, so that the test does not depend on how long it has taken."""
        with plan_lock() as (_policy, now):
            row = Allocation.objects.filter(pk=allocation.pk)
            row.update(ends_at=now, duration=now - F("starts_at"))

    def ended(self, allocation):
        """Waits for its end, and gives the reason."""
        self.until(lambda: fresh(allocation).state == "ended")
        return fresh(allocation).end_reason

    def sweep_until(self, moment):
        """Returns once the portal has had every chance to act at that moment."""
        self.until(lambda: Pulse.last(Pulse.SWEEP) > moment)
        self.portal.next_sweep()

    def mails(self, kind, allocation):
        return Mail.objects.filter(kind=kind, link=allocation.get_absolute_url())

    def celery_worker(self, queue):
        children = psutil.Process(self.portal.child.pid).children()
        (worker,) = (child for child in children if f"--queues={queue}" in child.cmdline())
        return worker

    @contextmanager
    def halfway_through_a_time_limit(self, allocation):
        """Holds the worker in that transaction: the state is written, and the mail is not."""
        with closing(psycopg2.connect(self.env["DATABASE_URL"])) as gate, gate.cursor() as sql:
            gate.autocommit = True
            sql.execute(
                """
                SELECT pg_advisory_lock(1);
                CREATE OR REPLACE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
                    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
                CREATE OR REPLACE TRIGGER gate BEFORE INSERT ON core_mail
                    FOR EACH ROW WHEN (NEW.kind = 'time_limit') EXECUTE FUNCTION gate();
                """
            )
            self.run_out(allocation)
            waiting = "SELECT client_port FROM pg_stat_activity WHERE wait_event = 'advisory'"
            ((port,),) = self.until(lambda: self.postgres.sql(waiting))
            sockets = self.celery_worker("portal").net_connections()
            assert port in [each.laddr.port for each in sockets]
            sql.execute("SELECT id FROM core_policy FOR UPDATE SKIP LOCKED")
            assert sql.fetchall() == [], "the worker holds the plan's lock"
            yield

    def kill_portal(self):
        self.portal.child.kill()  # first, so that it revives nobody
        self.portal.child.wait()
        while processes := self.portal.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def post(self, person, path, **body):
        headers = {"Authorization": f"Bearer {ApiToken.issue(person)}"}
        url = f"{self.portal.url}/api/v1/{path}"
        response = httpx.post(url, json=body, headers=headers, **PLAIN_HTTP)
        assert response.is_success, response.text
        return response.json()

    def approve_by_api(self, node):
        world = self.world
        form = COMPLETE | {"hours": 1, "project": world.other_project.pk, "submit": True}
        path = f"requests/{self.post(world.outsider, 'requests/', **form)['id']}/approve/"
        (pk,) = self.post(world.sysadmin, path, priority="P2", node=node.name)["allocations"]
        self.approved.append(Allocation.objects.get(pk=pk))
        return self.approved[-1]

    def check(self):
        """Check that a new request runs to its end with no help, and that the invariants hold."""
        new = self.approve_by_api(self.alpha)
        self.work(new)
        self.run_out(new)
        assert self.ended(new) == "time_limit"

        mails = Mail.objects.filter(created_at__lte=timezone.now()).select_related("recipient")
        mails = mails.exclude(state__in=["inbox_only", "for_digest", "digested"], attempts=0)
        self.until(lambda: not mails.exclude(state="accepted").exists())
        assert all(map(self.copies, mails.filter(created_at__gte=self.cleared_at)))
        invariants.no_approved_request_is_lost(self.approved)
        invariants.no_gpu_was_ever_held_twice()
        invariants.nobody_was_stopped_as_idle_unwarned(self)
        assert (fresh(self.bystander).state, self.bystander.warnings.count()) == ("active", 0)
        assert self.jobs[self.bystander].terms() == 0
        self.until(lambda: self.portal.get("/healthz").status_code == 200)

    def clear(self):
        """Leave it as the next test expects it, even if this one failed in mid-fault."""
        self.postgres.start()
        self.redis.start()
        self.smtp.open()
        self.smtp.accepts = lambda message: True
        connection.close()
        if self.portal.child.poll() is not None:
            self.serve()
        for index in range(2):
            self.nvmls[self.beta].set(index, utilization=BUSY, errors={})
        others = Allocation.objects.live().exclude(pk=self.bystander.pk)
        for allocation in others.all():
            release_allocation(allocation.requester, allocation)
        self.until(lambda: not others.exists())
        self.jobs = {self.bystander: self.jobs[self.bystander]}
        self.cleared_at = timezone.now()
