"""What 0.2.0 had for nodes' reports and the idle rule still does what it did."""

from core_app.models import Policy
from monitoring_app.models import Watch
from tests.support.api_scene import report_of
from tests.support.idle import warned
from tests.support.world import HOUR, fresh


def test_one_allocation_can_be_judged_and_reported_on_by_itself(world, monkeypatch):
    from monitoring_app.alerts import report_blindness, report_unsent_warning
    from monitoring_app.judge import judge

    monkeypatch.setattr("core_app.engine.mail_delivery.deliver_due", lambda: None)
    world.add_server()
    allocation, policy = warned(world), Policy.current()
    world.clock.shift(HOUR)
    report_unsent_warning(allocation, policy, world.now)
    report_blindness(allocation, Watch.objects.get(), policy, world.now)
    assert world.told("warning_unsent") == world.told("blind") == [world.sysadmin]
    judge(allocation.pk, policy, world.now)
    assert Watch.objects.get().checked_at == world.now


def test_a_report_can_be_validated_stored_and_followed_step_by_step(world):
    from scheduler_app.observations import follow_node, gpus_of, observe_gpus, observe_host

    from monitoring_app.api.report import REPORT

    server, allocation = world.add_server(gpus=1), world.allocate()
    server.launch(server.cards, "student")
    server.host["driver"] = "590\x00"
    report = REPORT.run_validation(report_of(server, world.now))
    observe_host(server.node, report["host"], "", world.now)
    assert observe_gpus(server.node, report["gpus"], report["observed_at"], gpus_of(server.node))
    follow_node(server.node)
    assert fresh(server.node).driver == "590\ufffd" and fresh(allocation).ran_a_process


def test_a_tally_folds_samples_and_keeps_them():
    from monitoring_app.node.minutes import Tally

    tally = Tally(utilization=[10])
    for utilization, used in [(30, 5), (4294967295, 9)]:
        tally.add({"utilization": utilization, "used_mib": used, "power_w": None, "processes": []})
    reading = tally.reading("GPU-0", 0)
    assert (tally.utilization, tally.used_mib) == ([10, 30], [5, 9])
    assert (reading["utilization"], reading["samples"], reading["memory_mib"]) == (20, 2, 9)


def test_the_pattern_of_slurms_cgroups_finds_the_job():
    from monitoring_app.node.processes import SLURM_CGROUP

    assert SLURM_CGROUP.search("0::/system.slice/slurmstepd.scope/job_42/step_0")[1] == "42"
