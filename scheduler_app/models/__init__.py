from .allocations import Allocation, EndReason, Holding, Placement, State, Wait
from .demand import HardwareDemand
from .extensions import Extension
from .inventory import Fault, Gpu, Node
from .maintenance import MaintenanceWindow
from .slurm import Reservation, SlurmController, SlurmJob, SlurmNode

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
    "Reservation",
    "SlurmController",
    "SlurmJob",
    "SlurmNode",
    "State",
    "Wait",
]
