"""Every public name of 0.2.0 still imports from its old path, and takes the same arguments.

`manifest.py` wrote the list of names from that release's source.
"""

import dataclasses
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

from portal_compat.names import MOVED_MODULES, MOVED_NAMES
from tests.support.needs import ROOT

MANIFEST = Path(__file__).with_name("names-0.2.0.txt").read_text().splitlines()
MISSING = object()


def member(owner, name):
    """Forms, serializers and filters take their fields out of the class."""
    declared = ["base_fields", "declared_fields", "_declared_fields", "declared_filters"]
    for fields in (getattr(owner, each, {}) for each in declared if inspect.isclass(owner)):
        if name in fields:
            return fields[name]
    if name == "Meta" and hasattr(owner, "_meta"):
        return owner._meta
    if inspect.isclass(owner):
        annotated = [vars(base).get("__annotations__", {}) for base in owner.__mro__]
        is_field = dataclasses.is_dataclass(owner) or any(name in each for each in annotated)
        if is_field and any(name in each for each in annotated):
            return getattr(owner, name, None)
        if inspect.getattr_static(owner, name, MISSING) is not MISSING:
            return getattr(owner, name, None)
    return getattr(owner, name, MISSING)


def takes(function, parameters):
    """Whether the shortest call that 0.2.0 took, and the longest, still bind to the same names."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    signature = signature.replace(parameters=own)
    names = [name.rstrip("=") for name in parameters]
    positional = names[: names.index("*")] if "*" in names else names
    try:
        signature.bind(**{name: 0 for name in parameters if name[-1] not in "=*"})
        keywords = {name: name for name in names[len(positional) + 1 :]}
        bound = signature.bind(*positional, **keywords).arguments
    except TypeError:
        return False
    return all(bound.get(name, name) == name for name in positional)


def problem_with(line):
    module, _, name = line.partition(":")
    path, is_function, parameters = name.partition("(")
    found = import_module(module)
    for part in path.split(".") if path else []:
        if (found := member(found, part)) is MISSING:
            return "is gone"
    parameters = [each for each in parameters.rstrip(")").split(", ") if each]
    if is_function and inspect.isfunction(inspect.unwrap(found)) and not takes(found, parameters):
        return f"now takes {inspect.signature(found)}"
    return None


def test_every_public_name_of_the_release_is_still_there():
    assert len(MANIFEST) > 4000
    assert [f"{line} {problem}" for line in MANIFEST if (problem := problem_with(line))] == []


def test_the_table_lists_only_what_the_release_had():
    released = {line.partition("(")[0] for line in MANIFEST}
    names = [f"{module}:{name}" for module, moved in MOVED_NAMES.items() for name in moved]
    assert [each for each in [*MOVED_MODULES, *names] if each not in released] == []


def test_an_old_name_is_the_same_object_as_the_new_one():
    from cluster_portal.core.errors import Refused
    from cluster_portal.core.models import Person

    from core_app import errors, models
    from scheduler_app import queue
    from scheduler_app.queries.queue import may_requeue

    assert (Refused, Person, queue.may_requeue) == (errors.Refused, models.Person, may_requeue)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cluster_portal.core.outbox.deliver_due", "core_app.engine.mail_delivery.deliver_due"),
        ("scheduler_app.queue.may_requeue", "scheduler_app.queries.queue.may_requeue"),
    ],
)
def test_patching_an_old_name_patches_the_new_one_and_is_undone(old, new):
    module, _, name = new.rpartition(".")
    real = getattr(import_module(module), name)
    with mock.patch(old) as stand_in:
        assert getattr(import_module(module), name) is stand_in
    assert getattr(import_module(module), name) is real


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(ImportError, match=r"'nothing' from 'scheduler_app\.queue'"):
        from scheduler_app.queue import nothing  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        import cluster_portal.core.nothing  # noqa: F401


@pytest.mark.parametrize(
    "program",
    [
        "from monitoring_app.idle_rule import *; assert Rule().warn_after == 240",
        "import monitoring_app.node.watch; assert monitoring_app.node.watch.Watch",
        "from cluster_portal.core.working_hours import ANY_TIME",
    ],
)
def test_what_needed_no_django_still_needs_none(program):
    checked = f"{program}\nimport sys; assert 'django' not in sys.modules"
    subprocess.run([sys.executable, "-c", checked], cwd=ROOT, check=True)
