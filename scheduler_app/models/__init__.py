from .allocations import Allocation, EndReason, Holding, Placement, State, Wait
from .demand import HardwareDemand
from .extensions import Extension
from .inventory import Fault, Gpu, Node
from .maintenance import MaintenanceWindow

__all__ = [
    "Allocation",
    "EndReason",
    "Extension",
    "Fault",
    "Gpu",
    "HardwareDemand",
    "Holding",
    "MaintenanceWindow",
    "Node",
    "Placement",
    "State",
    "Wait",
]
