from datetime import datetime

from tests.support.api_scene import idle
from tests.support.world import MINUTE


def test_a_warning_says_whether_its_mail_is_queued_accepted_or_acknowledged(
    world, api, monkeypatch
):
    world.add_server()
    teammate = api(world.teammate)
    with monkeypatch.context() as server_down:
        server_down.setattr("core_app.engine.mail_delivery.deliver_due", lambda: None)
        idle(world)
    [warning] = teammate.get("warnings/", outcome="open", acknowledged=False)["results"]
    assert {(mail["recipient"], mail["state"]) for mail in warning["mails"]} == {
        ("student", "queued"),
        ("pi", "queued"),
    }
    assert teammate.get(f"warnings/{warning['id']}/countdown/")["deadline"] is None
    world.sweep()
    seen = teammate.post(f"warnings/{warning['id']}/acknowledge/")
    assert (seen["acknowledged_by"], seen["mails"][0]["state"]) == ("teammate", "accepted")
    assert datetime.fromisoformat(seen["accepted_at"]) == world.now
    assert teammate.ids("warnings/", acknowledged=True) == [warning["id"]]
    assert teammate.ids("warnings/", acknowledged=False) == []


def test_the_countdown_gives_the_minute_of_the_action_and_ends_with_it(world, api):
    world.add_server()
    warning, student = idle(world).warnings.get(), api(world.student)
    path = f"warnings/{warning.pk}/"
    countdown = student.get(path + "countdown/")
    assert (countdown["restraint"], countdown["stale"]) == (None, False)
    world.advance_by_minutes(5 * MINUTE)
    closed = student.get(path)
    assert (closed["outcome"], closed["closed_at"]) == ("terminated", countdown["deadline"])
    student.get(path + "countdown/", 409)


def test_the_countdown_says_what_holds_the_action_back(world, api):
    world.add_server(enforced=False)
    countdown = api(world.student).get(f"warnings/{idle(world).warnings.get().pk}/countdown/")
    assert countdown["restraint"] == "not_enforced"
    assert countdown["restraint_text"] == "Enforcement is off on its node."
