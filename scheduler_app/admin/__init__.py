from . import allocations, extensions, maintenance, nodes

__all__ = ["allocations", "extensions", "maintenance", "nodes"]
