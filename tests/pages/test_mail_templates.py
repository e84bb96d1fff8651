"""Every mail, rendered by the code that really sends it. A missing variable is an error."""

import re
from contextlib import suppress
from decimal import Decimal
from unittest.mock import patch

import pytest
from django.template import Variable, VariableDoesNotExist, engines
from django.template.context import BaseContext
from django.templatetags.i18n import BlockTranslateNode
from django.test.signals import template_rendered
from django.utils import translation

from cluster_portal.directory.sync import sync_directory
from core_app.chat import kinds
from core_app.directory.listing import NO_ANSWER, Account, DirectoryError, Listing
from core_app.engine import outbox
from core_app.models import ChatMessage, Identity, Mail, Person
from core_app.services.chat import add_channel
from core_app.signin import identities, passwords
from core_app.signin.provider import Claims
from monitoring_app.services.unbooked import stop_process
from monitoring_app.services.warnings import ask_exemption
from requests_app.services import comments, meetings, review, submission
from requests_app.services.review import Review
from scheduler_app.budgets.gateways import report_use
from scheduler_app.budgets.services import set_budget
from scheduler_app.models import Gateway
from scheduler_app.services import (
    allocations,
    extensions,
    inventory,
    loans,
    maintenance,
    queue,
    shrinking,
)
from tests.support.idle import punished, warned
from tests.support.needs import ROOT
from tests.support.world import COMPLETE, DAY, HOUR, MINUTE, confirm

FOLDER = ROOT / "templates"  # the tests of the Slurm backend send its own mails
NOTED = Review("P2", review_note="A note.")


class Missing(BaseException):
    """Not an Exception, which templates and sweeps would swallow."""


@pytest.fixture
def rendered(monkeypatch):
    """The templates rendered, each with its language. Lookups fail loudly, in `if` tags too."""
    seen = set()
    lookup, block = Variable.resolve, BlockTranslateNode.render

    def strict_lookup(variable, context):
        try:
            return lookup(variable, context)
        except VariableDoesNotExist:
            raise Missing(f"{variable} in {context.template_name}") from None

    def strict_block(node, context: BaseContext, nested=False):
        for name in node.render_token_list(node.singular)[1]:
            if name not in context and name not in node.extra_context:
                raise Missing(f"{name} in {context.template_name}")
        return block(node, context, nested)

    def note(template, **_):
        seen.add((template.name, translation.get_language()))

    monkeypatch.setattr(Variable, "resolve", strict_lookup)
    monkeypatch.setattr(BlockTranslateNode, "render", strict_block)
    template_rendered.connect(note)
    yield seen
    template_rendered.disconnect(note)


def reviewing(world, _server):
    values = COMPLETE | {"project": world.project}
    request = submission.save_request(world.student, None, values, submit=True)
    submission.return_request(world.pi, request, "Why")
    submission.submit_request(world.student, request)
    submission.endorse_request(world.sysadmin, request, "Why")
    comments.add_comment(world.student, request, "Any news?")
    world.skip_unmeasured(2 * DAY)
    meetings.schedule_meeting(world.sysadmin, request, world.now + DAY)
    for measured in (False, True):
        review.grant_trial(world.sysadmin, request, NOTED)
        (world.advance_at_once if measured else world.skip_unmeasured)(2 * HOUR)
        world.skip_unmeasured(10 * MINUTE)
    review.request_changes(world.sysadmin, world.submit(), NOTED)
    review.reject_request(world.sysadmin, request, NOTED)
    submission.withdraw_request(world.pi, world.submit(), "Why")
    world.allocate(world.teammate, hours=1)
    world.project.memberships.filter(person=world.teammate).delete()
    world.sweep()


def queueing(world, _server):
    running = world.allocate(hours=10)
    first, second = world.allocate(hours=1), world.allocate(hours=1, deadline=world.now + HOUR)
    confirm(queue.advance_allocation, world.coordinator, second, "Why")
    confirm(queue.postpone_allocation, world.coordinator, second, world.now + DAY, "Why")
    world.skip_unmeasured(HOUR)
    allocations.release_allocation(world.pi, running)
    allocations.release_allocation(world.pi, first)


def extending(world, _server):
    allocation = world.allocate(hours=48)

    def ask():
        return extensions.request_extension(world.student, allocation, Decimal(1), "Why")

    extensions.grant_extension(world.sysadmin, ask())
    extensions.deny_extension(world.sysadmin, ask(), "Why")
    world.skip_unmeasured(24 * HOUR)
    ask()
    world.skip_unmeasured(24 * HOUR)


def maintaining(world, server):
    world.allocate(hours=100)
    world.allocate()
    start = world.now + 3 * DAY
    plan = maintenance.schedule_maintenance, world.sysadmin, [server.node], start
    window = confirm(*plan, start + HOUR, "Why")
    confirm(*plan, start + 10 * DAY, "Why", window=window)
    world.skip_unmeasured(2 * DAY)
    world.skip_unmeasured(DAY)
    maintenance.cancel_maintenance(world.sysadmin, window)


def failing(world, _server):
    node = world.add_server("delta", gpus=1).node
    world.allocate(node=node, hours=2)
    queued = world.allocate(node=node)
    confirm(maintenance.take_out_of_service, world.sysadmin, node, "Why")
    confirm(queue.move_allocation, world.sysadmin, queued, None, "Why")


def falling_sick(world, _server):
    server = world.add_server("epsilon", gpus=1)
    world.allocate(node=server.node)
    for is_faulty in (True, False):
        server.cards[0].vitals["rows_pending"] = is_faulty
        world.advance_by_minutes(4 * MINUTE)


def idling(world, _server):
    allocation = warned(world)
    ask_exemption(world.student, allocation.warnings.get(), world.now + DAY, "Why")
    world.advance_at_once(HOUR)
    world.use(allocation, 100)
    world.advance_at_once(3 * MINUTE)
    allocations.exempt_allocation(world.sysadmin, allocation, world.now + DAY, "Why")
    allocations.end_exemption(world.sysadmin, allocation, "Why")
    world.use(allocation, 0)
    world.advance_at_once(241 * MINUTE)
    world.advance_at_once(2 * HOUR)
    allocations.lift_wait(world.sysadmin, allocation, "Why")


def pausing(world, _server):
    world.set_policy(idle_action="pause")
    allocation = punished(world)
    allocations.resume_allocation(world.sysadmin, allocation)
    world.advance_by_minutes(2 * MINUTE)


def going_wrong(world, server):
    world.set_policy(idle_action="warn_only")
    Person.objects.filter(pk__in=[world.student.pk, world.pi.pk]).update(email="")
    allocation = warned(world, hours=100)
    server.cards[0].processes.clear()
    world.skip_unmeasured(30 * MINUTE)
    world.skip_unmeasured(DAY)
    other = world.add_server("beta", gpus=2)
    world.allocate(world.outsider)
    world.allocate()
    other.launch(other.cards, "student")
    world.work(allocation)
    server.obeys = False
    allocations.stop_allocation(world.sysadmin, allocation, "Why")
    world.skip_unmeasured(10 * MINUTE)
    outbox.notify_sysadmins("test", "/")


def leaving_things_behind(world, _server):
    server = world.add_server("gamma", gpus=1)
    allocations.release_allocation(world.student, world.allocate(node=server.node))
    world.skip_unmeasured(MINUTE)
    server.launch(server.cards, "student")
    server.cards[0].used_mib = 35_000
    world.advance_by_minutes(10 * MINUTE)


def borrowing(world, server):
    loans.set_lending(world.sysadmin, server.node, True)
    for hours in ("1", "0.2"):  # one ends unused, and the other at its time
        loans.borrow(world.student, hours=Decimal(hours))
        world.advance_by_minutes(30 * MINUTE, step=3 * MINUTE)
    loan, server.obeys = loans.borrow(world.student, hours=Decimal(1)), False
    world.work(loan)
    world.advance_at_once(55 * MINUTE)
    world.allocate(hours=1)
    world.advance_by_minutes(30 * MINUTE, step=2 * MINUTE)
    loans.allow_borrowing(world.sysadmin, loan, "Why")
    loans.borrow(world.teammate)
    loans.set_lending(world.sysadmin, server.node, False)
    server.obeys = True


def wasting(world):
    server = world.add_server("eta", gpus=2)
    allocation = world.allocate(node=server.node, gpus=2)
    server.launch(server.cards[:1], "student", 100)  # at a quarter of its power limit
    server.vitals["loads"] = [{"user": "student", "gpus": [], "cores": 99, "ram_mib": 900_000}]
    world.advance_by_minutes(4 * HOUR + 10 * MINUTE, step=25 * MINUTE)
    shrinking.give_back_gpus(world.pi, allocation, [server.cards[1].uuid], "Why")
    shrinking.shorten_allocation(world.pi, allocation, Decimal(5), reason="Why")
    allocations.release_allocation(world.pi, allocation)
    world.advance_by_minutes(2 * MINUTE)


def squatting(world, _server):
    server = world.add_lender("zeta", gpus=1)
    inventory.set_unbooked_use(world.sysadmin, server.node, "stop_when_needed")
    server.launch(server.cards, "outsider")
    world.advance_by_minutes(15 * MINUTE, step=3 * MINUTE)
    world.allocate(node=server.node)
    world.advance_by_minutes(21 * MINUTE, step=3 * MINUTE)
    process = server.launch(server.cards, "student")
    server.report()
    stop_process(world.sysadmin, server.node, "Why", process["pid"], process["started"])


def overspending(world):
    gateway = Gateway.objects.create(name="gateway")
    set_budget(world.sysadmin, world.project, "tokens", amount=100)
    for tokens in (80, 20):
        report_use(gateway, str(tokens), world.project, tokens, world.now)
    set_budget(world.sysadmin, world.project, "gpu_hours", amount=1)


def joining(world):
    identity = identities.record_identity(Claims("https://id.example", "1", "Ana", "", False))
    about = {"username": "ana", "email": "ana@example.org", "language": world.pi.language}
    identities.add_as_person(world.sysadmin, identity, **about)
    passwords.invite(world.sysadmin, Person.objects.get(username="ana"))
    passwords.send_reset(world.outsider.email)


def syncing(world):
    """The directory's answers are given, since only the mails matter here."""
    ana, pi = Account("uid=ana", "1", "asoto"), Account("uid=pi", "2", "pi")
    down = DirectoryError(NO_ANSWER, "Timeout")
    answers = [Listing([ana, pi]), Listing([pi]), down, down]
    with patch("cluster_portal.directory.sync._read", side_effect=answers):
        for _answer in answers:
            with suppress(DirectoryError):
                sync_directory(None)
            world.clock.shift(HOUR)
    identities.link_to_person(world.sysadmin, Identity.objects.get(username="pi"), world.pi)


@pytest.mark.parametrize("language", ["es", "en"])
def test_every_mail_renders_from_its_real_context(world, rendered, language):
    Person.objects.update(language=language)
    for person in vars(world).values():
        if isinstance(person, Person):
            person.language = language
    world.project.refresh_from_db()
    for project in (None, world.project, world.other_project):
        add_channel(world.sysadmin, project, "json://127.0.0.1", language)
    server = world.add_server(gpus=1)
    stories = borrowing, reviewing, queueing, extending, maintaining, idling, pausing, going_wrong
    for story in (*stories, failing, leaving_things_behind, falling_sick, squatting):
        story(world, server)
        for allocation in world.project.allocations.live():
            allocations.release_allocation(world.pi, allocation)
        world.advance_by_minutes(10 * MINUTE, step=5 * MINUTE)
    wasting(world)
    overspending(world)
    joining(world)
    syncing(world)

    names = [*FOLDER.glob("mail/*"), *FOLDER.glob("direct/*.txt"), *FOLDER.glob("chat/*")]
    assert rendered == {(name.relative_to(FOLDER).as_posix(), language) for name in names}
    for mail in Mail.objects.all():
        assert mail.subject and mail.body and mail.link.startswith("/"), mail.kind
        assert not any(trace in mail.subject + mail.body for trace in ("None", "{", "—")), mail.body
    check_chat_messages(world)


def check_chat_messages(world):
    """Every kind of mail was sent, so this is all that chat can ever get."""
    posted = {project: set() for project in (None, world.project, world.other_project)}
    for message in ChatMessage.objects.select_related("channel__project"):
        project, text = message.channel.project, f"{message.subject}\n{message.body}"
        posted[project].add(message.kind)
        assert message.subject and message.body and message.link.startswith("/"), message.kind
        assert not re.search(r"None|[{—]|shell/|reset/|https?:", f"{text} {message.link}"), text
        if project:
            assert not message.link.startswith("/admin/"), message.kind
            assert not re.search(r"(?i)(?<!thank )\b(your?s?|usted)\b", text), text
            others = {world.project, world.other_project} - {project}
            assert not any(other.name in text for other in others), text
    directory = ChatMessage.objects.filter(kind__startswith="directory_")
    assert {each.kind for each in directory} == {"directory_waits", "directory_down"}
    assert not directory.filter(body__contains="asoto").exists(), "it names no account"
    mailed = set(Mail.objects.values_list("kind", flat=True))
    assert posted[world.project] | {"slot_firm"} == kinds.FOR_PROJECTS  # an approval replaced it
    assert posted[world.other_project] <= kinds.FOR_PROJECTS
    assert posted[None] | {"warning"} == kinds.FOR_SYSADMINS & mailed  # they get only repeated ones


@pytest.mark.parametrize(
    "source",
    ["{{ a.b }}", "{% if b %}{% endif %}", "{% blocktranslate %}{{ b }}{% endblocktranslate %}"],
)
def test_the_check_above_does_notice_a_missing_variable(rendered, source):
    with pytest.raises(Missing):
        engines["mail"].from_string(source).render({"a": 1})
