from dataclasses import dataclass, field

from scheduler_app.planner import Hold, Window


@dataclass
class Obstacles:
    holds: list[Hold] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)  # unlike maintenance, they stop nothing
    explained: set[int] = field(default_factory=set)  # busy GPUs that are counted already
