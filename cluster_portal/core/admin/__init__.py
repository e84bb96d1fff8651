from . import logs, people, policy

__all__ = ["logs", "people", "policy"]
