"""`gpu status`, and the commands that act on what it lists."""

import pytest

from scheduler_app.models import Extension
from scheduler_app.services.allocations import release_allocation
from tests.support.world import HOUR, fresh, outcome

pytestmark = pytest.mark.slow


def test_it_shows_what_is_free_and_only_what_is_mine(gpu, world):
    mine = world.allocate(title="Mine \x1b[2J")
    request = world.submit(title="Next")
    world.submit(world.teammate, title="A teammate's")
    shown = gpu.run("status").stdout
    rows = {line.split()[0]: line for line in shown.splitlines() if line}
    assert "1/2" in rows["alpha"]
    assert "active" in rows[mine.code] and "until 2027-03-02 10:00" in rows[mine.code]
    assert "submitted" in rows[request.code]
    assert "teammate" not in shown and "\x1b" not in shown
    assert "Sus asignaciones" in gpu.run("status", LANG="es_CL.UTF-8").stdout
    assert [row["id"] for row in gpu.json("status")["allocations"]] == [mine.pk]


def test_an_allocation_that_is_stopping_does_not_show_its_old_end(gpu, world):
    mine = world.allocate()
    world.work(mine)
    release_allocation(world.student, mine)
    [row] = [line for line in gpu.run("status").stdout.splitlines() if line.startswith(mine.code)]
    assert "stopping" in row and "until" not in row


def test_an_approved_allocation_is_released_only_by_name_or_after_a_yes(gpu, world):
    allocation = world.allocate()
    assert f"gpu release {allocation.code}" in gpu.error("release")
    assert "gpu status" in gpu.error("release", "A-999")
    terminal = gpu.terminal()
    for answer, words in [("", "Kept"), ("y", "Gave")]:
        assert outcome(allocation) == ("active", "")
        terminal.type("gpu release\n")
        terminal.shows("[y/N]")
        terminal.type(f"{answer}\n")
        terminal.shows(words)
    assert fresh(allocation).end_reason == "released"
    assert "had already ended" in gpu.run("release", allocation.pk).stdout


def test_release_gives_back_only_the_gpus_that_are_named(gpu, world):
    allocation = world.allocate(gpus=2)
    assert gpu.run("release", allocation.code, "--gpus", "").returncode == 2
    assert "It has alpha:0, alpha:1" in gpu.error("release", allocation.code, "--gpus", "7")
    assert "keeps alpha:0" in gpu.run("release", allocation.code, "--gpus", "1").stdout
    again = gpu.json("release", allocation.code, "--gpus", "GPU-alpha-1")
    assert (again["state"], again["gpus"]) == ("active", 1)


def test_shorten_keeps_the_time_that_is_given_from_now(gpu, world):
    allocation = world.allocate(hours=10)
    world.skip_unmeasured(HOUR)
    assert f"gpu shorten {allocation.code}" in gpu.error("shorten", "--left", "2h")
    assert "only 9 h left" in gpu.error("shorten", allocation.code, "--left", "12h")
    assert "--left: It began" in gpu.error("shorten", allocation.code, "--left", "5m")
    for _twice in range(2):
        assert "now has 2 h left" in gpu.run("shorten", allocation.code, "--left", "2h").stdout
    assert fresh(allocation).ends_at == world.now + 2 * HOUR


def test_an_extension_is_asked_for_once(gpu, world):
    world.allocate(hours=48)
    words = "extend", "--time", "90m", "--reason", "The loss is still falling."
    assert (gpu.json(*words)["hours"], Extension.objects.get().state) == (1.5, "pending")
    gpu.error(*words)
    assert Extension.objects.count() == 1


def test_bash_completes_commands_options_and_the_portals_names(gpu, world):
    allocation = world.allocate()
    (gpu.work / "train.py").touch()
    terminal = gpu.terminal()
    terminal.type('eval "$(gpu completion bash)"\n')
    for typed, completed in [
        ("gpu she\t--al\t\t", f"gpu shell --allocation {allocation.code} "),
        ("gpu run -p Cl\t-- python tr\t", "gpu run -p Clinical\\ language -- python train.py "),
    ]:
        terminal.type(typed)
        terminal.shows(completed)
        terminal.type("\x15")
