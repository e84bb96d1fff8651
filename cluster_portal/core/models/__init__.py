from .decisions import Act, Decision
from .mail import Mail
from .people import Membership, Person, Project, Role
from .policy import IdleAction, Policy, Priority

__all__ = [
    "Act",
    "Decision",
    "IdleAction",
    "Mail",
    "Membership",
    "Person",
    "Policy",
    "Priority",
    "Project",
    "Role",
]
