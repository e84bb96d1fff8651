"""Each start in the advice is the one that approving the request really gives."""

from decimal import Decimal
from random import Random

import pytest
from django.db import transaction

from tests.support.world import A40, DAY, HOUR, santiago

BOXES = ["nights", "weekends", "holidays"]
RIGID = dict.fromkeys(BOXES, False)


@pytest.fixture
def start_of(world, visit):
    client = visit(world.student)

    def advised(**asked):
        typed = {name: value for name, value in asked.items() if value is not False}
        return client.get("/advice/", typed | {"project": world.project.pk}).context["advice"].start

    return advised


def really(world, asked):
    with transaction.atomic():
        start = world.allocate(**asked).starts_at
        transaction.set_rollback(True)
    return start


def test_only_the_boxes_that_help_are_suggested(world, start_of):
    world.add_server(gpus=1)
    world.allocate(world.outsider, hours=Decimal(10))
    start = start_of(gpus=1, hours=24)
    assert start.at == santiago(2027, 3, 2, 9)
    [change] = start.sooner
    assert (change.boxes, change.starts_at) == (("nights",), santiago(2027, 3, 1, 20, 5))


def test_a_box_counts_for_the_place_that_it_gains_in_the_queue(world, start_of):
    world.add_server(gpus=1)
    world.allocate(world.outsider, hours=Decimal(48))
    world.allocate(**RIGID)
    start = start_of(gpus=1, hours=24)
    [change] = start.sooner
    assert len(change.boxes) == 1 and change.starts_at == santiago(2027, 3, 3, 10, 5)
    assert really(world, RIGID | change.as_fields) == change.starts_at < start.at


def test_fewer_hours_are_the_most_that_fit_the_gap(world, start_of):
    world.add_server(gpus=1)
    world.allocate(world.outsider, pinned_start=world.now + DAY)
    [change] = start_of(gpus=1, hours=48).sooner
    assert (change.hours, change.starts_at, change.gain.days) == (23, world.now, 2)
    assert start_of(gpus=1, hours=200).sooner == []


def test_another_model_is_suggested_only_with_enough_vram(world, start_of):
    world.add_server(gpus=1), world.add_server("beta", 1, A40)
    world.allocate(world.outsider, gpu_model="A40")
    asked = {"gpus": 1, "hours": 24, "gpu_model": "A40", "method": "lora"}
    [change] = start_of(**asked, parameters_b="7B").sooner
    assert (change.hardware.label, change.starts_at) == ("1 × A100 40 GB", world.now)
    assert start_of(**asked, parameters_b="20B").sooner == start_of(**asked).sooner == []


@pytest.mark.parametrize("seed", [1, 2])
def test_in_a_busy_queue_approval_gives_the_start_that_was_advised(world, start_of, seed):
    world.add_server(gpus=4), world.add_server("beta", 2, A40)
    random = Random(seed)

    def anything():
        boxes = {box: random.random() < 0.4 for box in BOXES}
        model, hours = random.choice(["", "A100", "A100", "A40"]), Decimal(random.randint(4, 70))
        return boxes | {"gpus": random.randint(1, 2), "gpu_model": model, "hours": hours}

    for _other in range(10):
        world.allocate(world.student, random.choice(["P1", "P2", "P2", "P3"]), **anything())
    world.skip_unmeasured(HOUR)
    asked = anything() | RIGID | {"gpu_model": "A100"}
    start = start_of(**asked)
    assert really(world, asked) == start.at
    assert start.sooner
    for change in start.sooner:
        assert really(world, asked | change.as_fields) == change.starts_at < start.at
