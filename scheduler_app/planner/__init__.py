"""The planner: a pure function from a cluster and its waiting claims to their slots.

Times are whole seconds since the epoch, and lengths are seconds.
"""

from .firm import loses_its_pin
from .fit import Misfit, misfit, share, spans_nodes
from .plan import Plan, plan
from .values import (
    FOREVER,
    Claim,
    Cluster,
    Demand,
    Hold,
    Machine,
    Reason,
    Share,
    Slot,
    Window,
    tier_of,
)

__all__ = [
    "FOREVER",
    "Claim",
    "Cluster",
    "Demand",
    "Hold",
    "Machine",
    "Misfit",
    "Plan",
    "Reason",
    "Share",
    "Slot",
    "Window",
    "loses_its_pin",
    "misfit",
    "plan",
    "share",
    "spans_nodes",
    "tier_of",
]
