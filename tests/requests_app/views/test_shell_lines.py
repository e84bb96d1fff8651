"""The two lines on an allocation's page, run by a real shell and curl against a real server."""

import html
import subprocess

import pytest
from django.core import signing

from requests_app.views.shell import release_line, wait_line
from scheduler_app.models import Allocation
from scheduler_app.models.allocations import new_serial
from scheduler_app.services.inventory import retire_gpu
from tests.support.needs import need_program
from tests.support.world import HOUR, MINUTE, confirm, fresh

SHOW = "printenv CUDA_VISIBLE_DEVICES"
UUIDS = "GPU-alpha-1,GPU-alpha-2"


@pytest.fixture
def shell(live_server, world, settings):
    need_program("curl")
    settings.PORTAL_URL = live_server.url
    started = []

    def run(script, host="alpha", program="sh"):
        script = f"hostname() {{ echo {host}; }}; sleep() {{ command sleep 0.2; }}; {script}"
        options = {"stdout": -1, "stderr": -1, "text": True, "env": {"PATH": "/usr/bin:/bin"}}
        started.append(subprocess.Popen([program, "-euc", script], **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def output(process):
    return process.communicate(timeout=120)[0].strip()


def test_a_script_waits_for_the_start_gets_its_gpus_and_releases_them(world, shell):
    world.add_server(gpus=2)
    allocation = world.allocate(gpus=2, earliest_start=world.now + MINUTE)
    wait, release = wait_line(allocation, world.student), release_line(allocation, world.student)
    job = shell(f"{wait} && {SHOW} {release}")
    assert job.stderr.readline().startswith(f"{allocation.code}: Waiting. Its planned start is")
    world.skip_unmeasured(MINUTE)
    assert output(job).splitlines() == ["0,1", f"{allocation.code} stopping"]
    assert fresh(allocation).end_reason == "released"

    late = shell(f'{wait} || echo refused; echo "[$({SHOW})]"')
    ended = f"{allocation.code}: It has ended, so it has no GPUs.\n"
    assert late.communicate(timeout=120) == ("refused\n[]\n", ended)


@pytest.fixture
def second(world):
    """An allocation on GPUs 1 and 2 of four."""
    world.add_server(gpus=4)
    world.allocate(world.outsider)
    return world.allocate(gpus=2)


@pytest.mark.parametrize("program", ["sh", "bash"])
def test_the_wait_line_exports_indexes_their_order_uuids_and_the_number(
    world, shell, second, program
):
    show = f"{SHOW} CUDA_DEVICE_ORDER GPU_UUIDS GPU_ALLOCATION"
    job = shell(f"{wait_line(second, world.student)} || exit; {show}", program=program)
    assert output(job).splitlines() == ["1,2", "PCI_BUS_ID", UUIDS, str(second.pk)]


def lose(server):
    server.cards.pop(0)


def fail_to_read(server):
    server.cards[3].fault, server.cards[3].processes = "other", None


def go_silent(server):
    server.online = False


@pytest.mark.parametrize("trouble", [lose, fail_to_read, go_silent])
def test_while_any_gpu_of_the_node_is_lost_or_unread_it_gives_uuids_and_says_why(
    world, shell, second, trouble
):
    trouble(world.servers[0])
    world.skip_unmeasured(5 * MINUTE)
    given, said = shell(f"{wait_line(second, world.student)} && {SHOW}").communicate(timeout=120)
    assert given.strip() == UUIDS and "lost or unread" in said


def test_indexes_come_back_once_a_gpu_that_was_taken_out_is_retired(world, shell, second):
    [server] = world.servers
    server.cards.pop()
    world.skip_unmeasured(MINUTE)
    confirm(retire_gpu, world.sysadmin, server.node.gpus.get(index=3), "Sent for repair")
    assert output(shell(f"{wait_line(second, world.student)} && {SHOW}")) == "1,2"


def test_an_unknown_machine_gets_uuids_which_select_nothing_of_its_own(world, shell, second):
    assert output(shell(f"{wait_line(second, world.student)} && {SHOW}", "laptop")) == UUIDS


def test_it_outwaits_a_portal_that_is_down_and_says_each_thing_once(world, shell, second, tmp_path):
    # A curl that retries nothing: twice no connection, twice a proxy's page, and then the portal.
    curl = f"""curl() {{ echo >>{tmp_path}/calls; case $(wc -l <{tmp_path}/calls) in
        1|2) printf 'curl: (7) Refused|000'; return 7;;
        3|4) printf '<html>Not found</html>|404';;
        *) command curl "$@";; esac; }}"""
    job = shell(f"{curl}; {wait_line(second, world.student)} && {SHOW}")
    given, said = job.communicate(timeout=120)
    assert given == "1,2\n" and said.splitlines()[:-1] == ["curl: (7) Refused", "HTTP 404"]


def test_it_fails_aloud_without_curl_and_for_someone_who_has_left(world, shell, second):
    line = f"{wait_line(second, world.student)} || exit; echo ran"
    world.project.memberships.all().delete()
    for script, why in [(f"PATH=/nowhere; {line}", "not found"), (line, "dejó el proyecto")]:
        given, said = (job := shell(script)).communicate(timeout=120)
        assert (job.returncode, given) == (1, "") and why in said


def test_it_speaks_the_language_of_whoever_copied_it(world, shell, second):
    type(world.student).objects.update(language="es")
    said = shell(wait_line(second, world.student)).communicate(timeout=120)[1]
    assert "Sus GPU son suyas hasta" in said


def test_the_page_gives_the_line_that_ends_a_script_on_failure(world, client, second):
    client.force_login(world.student)
    page = html.unescape(client.get(second.get_absolute_url()).text)
    assert f"{wait_line(second, world.student)} || exit" in page


def address_of_0_2_0(verb, allocation, person):
    key = signing.Signer(salt=f"shell_{verb}").sign(f"{allocation.pk}-{person.pk}")
    return f"/shell/{key}/{verb}"


def test_the_lines_of_0_2_0_still_work_on_an_allocation_from_before_the_upgrade(
    world, shell, settings
):
    world.add_server(gpus=2)
    allocation = world.allocate(gpus=2, earliest_start=world.now + MINUTE)
    Allocation.objects.update(random_serial="")
    world.set_policy(minute_seconds=6)
    wait = settings.PORTAL_URL + address_of_0_2_0("gpus", allocation, world.student)
    release = settings.PORTAL_URL + address_of_0_2_0("release", allocation, world.student)
    curl = f"curl -fs --retry 999999 --retry-delay 10 --retry-connrefused '{wait}?host='"
    line = f'export CUDA_VISIBLE_DEVICES= && CUDA_VISIBLE_DEVICES=$({curl}"$(hostname)")'
    job = shell(f"{line} && {SHOW} && curl -fsS --retry 5 -X POST {release}")
    with pytest.raises(subprocess.TimeoutExpired):
        job.wait(1)
    world.skip_unmeasured(MINUTE)
    assert output(job).splitlines() == ["GPU-alpha-0,GPU-alpha-1", f"{allocation.code} stopping"]


@pytest.mark.parametrize("was_from_0_2_0", [False, True])
def test_no_key_fits_another_allocation_that_a_restored_portal_gave_the_same_number(
    world, client, second, was_from_0_2_0
):
    if was_from_0_2_0:
        second.random_serial = ""
    old = address_of_0_2_0("release", second, world.student)
    new = address(release_line(second, world.student))
    Allocation.objects.filter(pk=second.pk).update(random_serial=new_serial())
    world.skip_unmeasured(HOUR)
    assert [client.post(key).status_code for key in (old, new)] == [404, 404]
    assert fresh(second).state == "active"


def test_a_crash_keeps_the_gpus(world, shell):
    world.add_server()
    allocation = world.allocate()
    assert shell(f"false {release_line(allocation, world.student)}").wait(120) == 1
    assert fresh(allocation).state == "active"


def test_each_node_gets_its_own_gpus_and_another_node_none(world, shell):
    world.add_server("alpha", 1), world.add_server("beta", 1), world.add_server("gamma", 1)
    script = f"{wait_line(world.allocate(gpus=2), world.student)} && {SHOW} GPU_UUIDS"
    seen = [output(shell(script, host)) for host in ("alpha", "beta", "gamma")]
    assert seen == ["0\nGPU-alpha-0", "0\nGPU-beta-0", ""]


def address(line):
    return "/shell/" + line.split("/shell/")[1].split("?")[0]


def test_a_key_does_one_thing_and_dies_with_its_holders_membership(world, client):
    world.add_server()
    allocation = world.allocate()
    wait = address(wait_line(allocation, world.student))
    release = address(release_line(allocation, world.student))
    assert client.post(wait.replace("/gpus", "/release")).status_code == 404
    assert client.get(wait.replace(f"/{allocation.pk}-", "/99-")).status_code == 404
    assert client.get(release).status_code == 405
    assert client.post(address(release_line(allocation, world.teammate))).status_code == 403
    world.project.memberships.all().delete()
    assert (client.get(wait).status_code, client.post(release).status_code) == (404, 404)
    assert fresh(allocation).state == "active"


def test_the_release_lines_key_releases_that_allocation_and_opens_nothing_else(world, client):
    world.add_server()
    allocation, other = world.allocate(), world.allocate()
    release = address(release_line(allocation, world.student))
    key = release.split("/")[2]
    assert client.post(release.replace(f"/{allocation.pk}-", f"/{other.pk}-")).status_code == 404
    assert client.get(release.replace("/release", "/gpus")).status_code == 404
    assert client.get("/api/v1/me/", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    assert client.get("/calendar.ics", {"key": key}).status_code == 404
    assert client.post(release).status_code == 200 and "sessionid" not in client.cookies
    assert (fresh(allocation).end_reason, fresh(other).state) == ("released", "active")
