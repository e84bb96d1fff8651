import pytest
from django.core.exceptions import PermissionDenied
from django.urls import reverse

from core_app.errors import Refused
from core_app.forms.facts import unsign_facts
from core_app.models import ChatChannel, Decision
from core_app.services import chat
from tests.pages.scene import stored, words
from tests.support.html_forms import form_in
from tests.support.world import MINUTE, fresh

from .samples import ADDRESSES, KEY, deliver

ADD = "/admin/core/chatchannel/add/"


def page_of(channel, view="change", *args):
    return reverse(f"admin:core_chatchannel_{view}", args=[channel.pk, *args])


@pytest.fixture
def admin(world, visit):
    return visit(world.sysadmin)


@pytest.fixture
def channel(world):
    return chat.add_channel(world.sysadmin, world.project, ADDRESSES["slack"], "en")


def submit(client, page, **typed):
    return client.post(page.request["PATH_INFO"], form_in(page) | typed, follow=True)


def test_a_sysadmin_adds_a_channel_tests_it_and_sees_how_that_went(world, admin, service):
    page = submit(admin, admin.get(ADD), project=world.project.pk, address=ADDRESSES["discord"])
    assert "Clinical language · Discord" in words(page) and "Not tested" in words(page)
    channel = ChatChannel.objects.get()
    for status, shown in [(404, "does not accept this address (HTTP 404)"), (200, "Posting")]:
        service.answers[""], earlier = status, len(service.requests)
        admin.post(page_of(channel, "action", "test"))
        assert len(service.requests) == earlier  # the page waits for no service
        deliver()
        for address in (page_of(channel), "/admin/core/chatchannel/"):
            assert shown in words(admin.get(address))
    assert channel.messages.get().state == "posted"


@pytest.mark.parametrize(
    ("readers", "project", "error"),
    [
        ("project", None, "Choose the project"),
        ("sysadmins", "other_project", "Leave this empty"),
        ("project", "project", "already a channel"),
    ],
)
def test_a_form_that_is_unclear_about_who_reads_adds_nothing(
    world, admin, channel, readers, project, error
):
    chosen = getattr(world, project).pk if project else ""
    page = submit(admin, admin.get(ADD), readers=readers, project=chosen, address=ADDRESSES["json"])
    assert error in words(page) and KEY not in page.text
    assert ChatChannel.objects.get() == channel


def test_an_empty_address_keeps_the_current_one(admin, channel):
    submit(admin, admin.get(page_of(channel, "action", "change")), language="es")
    assert (fresh(channel).language, fresh(channel).address) == ("es", channel.address)


def test_the_address_is_never_shown_again_and_is_stored_once(world, admin, api, channel, service):
    change = page_of(channel, "action", "change")
    stale = admin.get(change)
    world.clock.shift(MINUTE)
    pages = [submit(admin, admin.get(change), address=f"mailto://{KEY}")]
    pages.append(submit(admin, admin.get(change), address=ADDRESSES["teams"]))
    pages.append(submit(admin, stale, address=ADDRESSES["json"]))
    assert "not a webhook" in words(pages[0]) and "Nothing was saved" in words(pages[2])
    assert "Paste the address again" in words(pages[2])
    assert unsign_facts(form_in(stale)["seen"][0]).keys() == {
        "service",
        "address_set_at",
        "language",
    }
    assert 'type="password" name="address"' in stale.text  # which kept.js never keeps

    service.answers[""] = 403
    chat.send_test(world.sysadmin, channel)
    deliver()
    pages += [admin.get(page_of(channel, view)) for view in ("change", "history", "delete")]
    assert "address" not in unsign_facts(form_in(pages[-1])["seen"][0])
    pages += [admin.get(f"/admin/core/{name}/") for name in ("chatchannel", "decision")]
    pages += [admin.get("/admin/status/"), admin.get(reverse("project", args=[world.project.pk]))]
    decisions = str(api(world.sysadmin).get("/api/v1/decisions/"))
    assert "chat_readdressed" in decisions and KEY not in decisions
    assert all(page.status_code == 200 and KEY not in page.text for page in pages)
    assert str(stored()).count(KEY) == 1 and fresh(channel).service == "teams"


def test_the_list_cannot_be_filtered_by_address(world, visit, channel, caplog):
    client = visit(world.coordinator)
    assert client.get("/admin/core/chatchannel/?address__contains=s3").status_code == 400
    caplog.clear()  # Django logs it as an error
    assert not client.get(f"/admin/core/chatchannel/?q={KEY}").context["cl"].result_count


def test_only_a_sysadmin_may_call_the_services(world, channel):
    for actor in (world.pi, world.coordinator):
        for service, *arguments in [
            (chat.add_channel, None, ADDRESSES["json"], "en"),
            (chat.change_channel, channel, "es"),
            (chat.send_test, channel),
            (chat.remove_channel, channel),
        ]:
            with pytest.raises(PermissionDenied):
                service(actor, *arguments)


def test_deleting_a_channel_drops_its_address_and_its_queue(world, admin, channel, service):
    chat.send_test(world.sysadmin, channel)
    submit(admin, admin.get(page_of(channel, "delete")))
    deliver()
    assert not service.requests and KEY not in str(stored())
    assert [each.act for each in Decision.objects.all()] == ["chat_removed", "chat_added"]
    with pytest.raises(Refused, match="has been removed"):
        chat.send_test(world.sysadmin, channel)


def test_a_channel_needs_attention_until_it_posts_again(world, admin, channel, service):
    for status in (404, 200):
        service.answers[""] = status
        chat.send_test(world.sysadmin, channel)
        deliver()
        home = admin.get("/admin/")
        assert (page_of(channel) in home.text) == ("(HTTP 404)" in words(home)) == (status == 404)
        assert KEY not in home.text
