"""The admin's page of the directory. Its buttons use the stored answer, and call no server."""

from dataclasses import asdict

from cluster_portal.directory.notes import Note, fingerprint
from core_app.directory.listing import Account, Listing
from core_app.models import DirectorySync, Identity, Person
from core_app.models.people import DIRECTORY
from tests.routes.roles import ADMIN, STAFF
from tests.routes.route import form, get, post


def directory(world, s):
    gone, alike = Person.objects.create_user("unlisted"), Person.objects.create_user("alike")
    Identity.objects.create(issuer=DIRECTORY, subject="1", username="unlisted", person=gone)
    entry = Identity.objects.create(issuer=DIRECTORY, subject="2", username="alike")
    held = [Note("deactivate", "unlisted", id="1")]
    listing = asdict(Listing([Account("uid=alike", "2", "alike")]))
    DirectorySync.objects.create(pk=1, tried_at=world.now, listing=listing, held=held)
    button = "admin:directory_action"
    return [
        get(STAFF, "admin:directory"),
        post(ADMIN, button, "sync"),
        *form(ADMIN, button, "confirm", body={"confirmed": fingerprint(held)}),
        *form(ADMIN, button, "link", body={"pairs": f"{entry.pk}-{alike.pk}"}),
    ]


TABLES = [directory]
