"""After a restore, the portal stops nothing until a sysadmin has checked what is running.

The backup lacks whatever was decided later, such as an extension.
"""

from datetime import datetime

from django.db.models import Exists, OuterRef, Prefetch, Q
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.engine.lock import plan_lock
from core_app.errors import NeedsConfirmation, Refused
from core_app.models import Act, Person, Policy
from core_app.preconditions import require
from scheduler_app.engine.planning import replan
from scheduler_app.models import Allocation, Holding, MaintenanceWindow, State
from scheduler_app.models.allocations import AllocationQuerySet


def require_restore_confirmation(backup_made_at: datetime) -> None:
    Policy.objects.filter(pk=Policy.current().pk).update(restored_from=backup_made_at)


def allocations_to_stop(now: datetime) -> AllocationQuerySet:
    """The allocations that will be stopped or paused as soon as the restore is confirmed."""
    in_maintenance = MaintenanceWindow.objects.under_way(now).filter(
        nodes__placements__allocation=OuterRef("pk")
    )
    ordered = Q(state=State.STOPPING) | Q(pause_wanted=True)
    return Allocation.objects.holding().filter(
        ordered | Q(ends_at__lte=now) | Exists(in_maintenance)
    )


def holders_to_check(now: datetime) -> list[Allocation]:
    """Every holder with its GPUs, soonest end first.

    `stops` is true if it is in `allocations_to_stop`.
    """
    holdings = Prefetch("holdings", Holding.objects.kept().select_related("gpu__node"))
    holders = Allocation.objects.holding().select_related("requester").prefetch_related(holdings)
    stops = Exists(allocations_to_stop(now).filter(pk=OuterRef("pk")))
    return list(holders.annotate(stops=stops).order_by("ends_at", "pk"))


def confirm_restore(actor: Person, confirmed: str, reason: str = "") -> None:
    """`confirmed` has the codes of the allocations that the sysadmin knows will be stopped."""
    require(actor.is_sysadmin)
    with plan_lock() as (policy, now):
        if policy.restored_from is None:
            raise Refused(_("No restore awaits confirmation."))
        codes = [allocation.code for allocation in allocations_to_stop(now).order_by("pk")]
        if unseen := [code for code in codes if code not in confirmed.split()]:
            message = _("%(codes)s would now be stopped too. Check the list, and confirm again.")
            raise NeedsConfirmation(
                message % {"codes": ", ".join(unseen)}, " ".join(codes), stale=bool(confirmed)
            )
        Policy.objects.filter(pk=policy.pk).update(restored_from=None)
        policy.restored_from = None
        # Those GPUs may have had other holders since the backup.
        watched = Holding.objects.filter(stops_marked_until__gt=now)
        watched.update(stops_team_until=None, stops_marked_until=None)
        log_decision(actor, Act.RESTORE_CONFIRMED, policy, reason, " ".join(codes))
        replan(policy, now)
