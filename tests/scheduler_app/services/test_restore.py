"""A restored portal stops nothing until a sysadmin has confirmed what it would stop."""

from decimal import Decimal

import pytest
from django.urls import reverse

from cluster_portal.status.checks import run_checks
from core_app.errors import Refused
from core_app.models import Policy
from scheduler_app.services.allocations import release_allocation
from scheduler_app.services.extensions import extend_allocation
from scheduler_app.services.maintenance import schedule_maintenance
from scheduler_app.services.restore import (
    allocations_to_stop,
    confirm_restore,
    require_restore_confirmation,
)
from tests.support.idle import outcomes, warned
from tests.support.world import DAY, HOUR, MINUTE, confirm, fresh, log, outcome


def restore_after(world, span):
    made_at = world.now
    world.clock.shift(span)
    require_restore_confirmation(made_at)
    world.advance_by_minutes(3 * MINUTE)


def test_a_job_whose_extension_is_missing_lives_until_a_sysadmin_extends_it_again(world, client):
    server = world.add_server()
    extended, over, other = (world.allocate(hours=hours) for hours in (24, 24, 100))
    for allocation in (extended, over):
        world.work(allocation)
    restore_after(world, 2 * DAY)
    assert {fresh(each).state for each in (extended, over)} == {"active"} and server.orders == []
    assert not world.mails("time_limit") and not world.mails("ending_soon")

    client.force_login(world.sysadmin)
    assert reverse("admin:restored") in client.get("/admin/").text
    assert [found.link for found in run_checks(["restore"])] == [reverse("admin:restored")]
    page = client.get(reverse("admin:restored"))
    details = page.context["form"].initial
    assert (details["stopped"], details["others"]) == ([extended, over], [other])
    assert reverse("allocation_action", args=[extended.pk, "extend"]) in page.text
    assert f"student (PID {server.cards_of(over)[0].processes[0]['pid']})" in page.text

    confirm(extend_allocation, world.sysadmin, extended, Decimal(168), "Granted after the backup")
    confirm_restore(world.sysadmin, over.code)
    world.advance_by_minutes(3 * MINUTE)
    assert outcome(over) == ("ended", "time_limit")
    assert fresh(extended).state == "active" and server.cards_of(extended)[0].processes
    assert log(Policy.current()) == [("restore_confirmed", world.sysadmin, "")]
    assert run_checks(["restore"]) == []
    with pytest.raises(Refused, match="No restore awaits"):
        confirm_restore(world.sysadmin, "")


def test_a_confirmation_is_refused_if_more_would_be_stopped_than_was_shown(world):
    world.add_server()
    first, second = world.allocate(hours=1), world.allocate(hours=3)
    restore_after(world, 2 * HOUR)
    assert list(allocations_to_stop(world.now)) == [first]
    world.skip_unmeasured(HOUR)
    with pytest.raises(Refused, match=f"{second.code} would now be stopped too"):
        confirm_restore(world.sysadmin, first.code)
    assert Policy.current().restored_from


def test_the_page_previews_again_if_more_would_be_stopped_than_it_showed(world, client):
    world.add_server()
    first, second = world.allocate(hours=1), world.allocate(hours=3)
    restore_after(world, 2 * HOUR)
    world.skip_unmeasured(HOUR)
    client.force_login(world.sysadmin)
    address = reverse("admin:restored")
    page = client.post(address, {"confirmed": first.code})
    assert f"{second.code} would now be stopped too" in page.text
    # Only the preview's own button confirms, and not “Preview again”.
    assert page.text.count('name="confirmed"') == 1 and Policy.current().restored_from
    client.post(address, {"confirmed": page.context["form"].preview.fingerprint})
    assert Policy.current().restored_from is None


def test_no_order_in_the_backup_and_no_maintenance_takes_effect_meanwhile(world):
    alpha, beta = world.add_server("alpha", 1), world.add_server("beta", 1)
    released, cut = world.allocate(node=alpha.node), world.allocate(node=beta.node)
    world.work(released), world.work(cut)
    world.set_policy(maintenance_notice=HOUR / 2)
    start = world.now + HOUR
    confirm(schedule_maintenance, world.sysadmin, [beta.node], start, start + DAY, "Power")
    release_allocation(world.student, released)
    restore_after(world, 2 * HOUR)
    assert alpha.cards[0].processes and beta.cards[0].processes and not world.mails("stuck")
    assert set(allocations_to_stop(world.now)) == {released, cut}
    confirm_restore(world.sysadmin, f"{released.code} {cut.code}")
    world.advance_by_minutes(3 * MINUTE)
    assert not alpha.cards[0].processes and not beta.cards[0].processes


def test_the_idle_rule_only_warns_meanwhile_and_starts_afresh_afterwards(world):
    world.add_server()
    allocation = warned(world, hours=100)
    restore_after(world, MINUTE)
    world.advance_at_once(4 * HOUR), world.advance_at_once(3 * HOUR)
    confirm_restore(world.sysadmin, "")
    world.advance_at_once(3 * HOUR)
    assert fresh(allocation).state == "active" and outcomes(allocation) == ["restarted"] * 2
