from .decisions import Act, Decision
from .mail import Mail
from .people import Membership, Person, Project, Role
from .policy import IdleAction, Policy, Priority
from .pulses import Pulse
from .tokens import ApiToken

__all__ = [
    "Act",
    "ApiToken",
    "Decision",
    "IdleAction",
    "Mail",
    "Membership",
    "Person",
    "Policy",
    "Priority",
    "Project",
    "Pulse",
    "Role",
]
