from .allocations import Allocation, EndReason, Holding, Placement, State, Wait
from .demand import HardwareDemand
from .extensions import Extension
from .inventory import Fault, Gpu, Node

__all__ = [
    "Allocation",
    "EndReason",
    "Extension",
    "Fault",
    "Gpu",
    "HardwareDemand",
    "Holding",
    "Node",
    "Placement",
    "State",
    "Wait",
]
