from .chat import ChatChannel, ChatMessage
from .decisions import Act, Decision
from .mail import Mail, MailChoice
from .people import Membership, Person, Project, Role
from .policy import IdleAction, Policy, Priority
from .pulses import Pulse
from .receipts import Receipt
from .signin import Attempt, DirectorySync, Identity, LoginCode
from .tokens import ApiToken, FeedKey

__all__ = [
    "Act",
    "ApiToken",
    "Attempt",
    "ChatChannel",
    "ChatMessage",
    "Decision",
    "DirectorySync",
    "FeedKey",
    "Identity",
    "IdleAction",
    "LoginCode",
    "Mail",
    "MailChoice",
    "Membership",
    "Person",
    "Policy",
    "Priority",
    "Project",
    "Pulse",
    "Receipt",
    "Role",
]
