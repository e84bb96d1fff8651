from datetime import datetime

import pytest

from scheduler_app.services.maintenance import schedule_maintenance
from tests.support.world import DAY, HOUR, confirm


def bookings(caller, **query):
    (node,) = caller.get("timeline/", **query)["results"]
    return node["bookings"]


def test_of_another_projects_booking_it_gives_only_the_project_the_size_and_the_times(world, api):
    world.add_server(gpus=2)
    running = world.allocate(gpus=2, title="Secret")
    public = {"kind": "running", "gpus": 2, "project_name": "Clinical language", "is_loan": False}
    public |= {"starts_at": "2027-03-01T10:00:00-03:00", "ends_at": "2027-03-02T10:00:00-03:00"}
    private = {"allocation": running.pk, "code": running.code, "title": "Secret"}
    hidden = {"allocation": None, "code": "", "title": ""}
    assert bookings(api(world.teammate)) == [public | private | {"ours": True}]
    assert bookings(api(world.coordinator)) == [public | private | {"ours": False}]
    assert bookings(api(world.outsider)) == [public | hidden | {"ours": False}]
    world.teammate.memberships.all().delete()
    assert bookings(api(world.teammate)) == bookings(api(world.outsider))


def test_it_has_the_bars_of_the_page_with_a_job_cut_short_by_maintenance(world, api, client):
    node = world.add_server(gpus=1).node
    world.allocate(hours=96), world.allocate(world.outsider)
    start = world.now + 3 * DAY
    window = confirm(schedule_maintenance, world.sysadmin, [node], start, start + HOUR, "Power")
    client.force_login(world.student)
    (row,) = client.get("/timeline/").context["rows"]
    (listed,) = api(world.student).get("timeline/")["results"]
    found = [(b["kind"], datetime.fromisoformat(b["ends_at"])) for b in listed["bookings"]]
    assert found == [(bar.kind, bar.end) for bar in row.bars]
    assert len(found) == 2 and found[0] == ("running", start)
    assert [(each["id"], each["reason"]) for each in listed["maintenance"]] == [
        (window.pk, "Power")
    ]


def test_it_covers_the_next_week_unless_other_times_are_given(world, api):
    world.add_server()
    soon, late = (world.allocate(earliest_start=world.now + days * DAY) for days in (6, 8))
    student = api(world.student)

    def ids(**query):
        return [each["allocation"] for each in bookings(student, **query)]

    assert ids() == ids(until=world.now + 8 * DAY) == [soon.pk]
    assert ids(since=world.now + 7 * DAY) == [late.pk]
    assert ids(since="2027-03-01", until="2027-04-01") == [soon.pk, late.pk]


@pytest.mark.parametrize("until", ["2027-02-01", "2027-03-01", "2027-06-01"])
def test_an_end_that_is_not_after_the_start_or_is_too_far_from_it_is_refused(world, api, until):
    refusal = api(world.student).get("timeline/", 400, since="2027-03-01", until=until)
    assert "at most 32 days" in refusal["until"][0]


def test_nodes_are_searched_by_name(world, api):
    world.add_server("alpha")
    beta = world.add_server("beta").node
    assert api(world.student).ids("timeline/", search="BET a100") == [beta.pk]
