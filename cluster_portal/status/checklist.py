"""The set-up checklist on the admin's home page. A step is done once it is seen to work."""

from typing import Any

from core_app.models import Mail, Person, Project, Role
from scheduler_app.models import Gpu, Node
from scheduler_app.queries.occupancy import nodes_with_gpus

MAX_NODES_SHOWN = 20


def setup_steps() -> dict[str, Any]:
    test_mail = Mail.objects.filter(kind="test").select_related("recipient").first()
    researchers = Person.objects.filter(is_active=True, role=Role.RESEARCHER)
    done = {
        "mail": test_mail is not None and test_mail.state == Mail.State.ACCEPTED,
        "nodes": Gpu.objects.filter(status=Gpu.Status.CONFIRMED).exists(),
        "people": Project.objects.exists() and Person.objects.exclude(unix_name="").exists(),
        "enforcement": Node.objects.exclude(enforced_since=None).exists(),
    }
    observed = nodes_with_gpus().filter(enforced_since=None).order_by("name")
    return {
        "done": done,
        "steps_done": sum(done.values()),
        "test_mail": test_mail,
        "without_unix_name": researchers.filter(unix_name="").count(),
        "observed_nodes": observed[:MAX_NODES_SHOWN],
    }
