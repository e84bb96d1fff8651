from . import chat, identities, logs, people, policy

__all__ = ["chat", "identities", "logs", "people", "policy"]
