from django.apps import apps
from django.test import Client
from django.urls import reverse

from cluster_portal.directory.notes import stored_notes
from cluster_portal.directory.sync import sync_directory
from core_app.models import DirectorySync, Identity, Person
from core_app.signin.identities import link_to_person
from tests.support.html_forms import Forms
from tests.support.servers.slapd import PASSWORD


def sync():
    return sync_directory(None)


def person(username):
    return Person.objects.get(username=username)


def exists(username):
    return Person.objects.filter(username=username).exists()


def link(world, name, to=None):
    link_to_person(
        world.sysadmin, Identity.objects.get(username=name, person=None), to or person(name)
    )


def held():
    return [(note.code, note.who) for note in stored_notes(DirectorySync.current().held)]


def problems():
    return [(note.code, note.who) for note in stored_notes(DirectorySync.current().problems)]


def members(project):
    return {each.username for each in project.members()}


def use_group(project, group):
    project.directory_group = group
    project.save()


def everything():
    """Every row but the sync's own state."""
    models = set(apps.get_app_config("core").get_models()) - {DirectorySync}
    return {model: list(model.objects.order_by("pk").values()) for model in models}


def confirmation(client):
    """What the button on the directory's page sends."""
    page = client.get(reverse("admin:directory"))
    address = reverse("admin:directory_action", args=["confirm"])
    (values,) = Forms(page).by_path[address]
    return address, values | {"confirmed": page.context["fingerprint"]}


def confirm(client):
    assert client.post(*confirmation(client)).status_code == 302


def log_in(username, password=PASSWORD, page="login"):
    """The person who is then logged in, or else the form's error."""
    client = Client(headers={"Accept-Language": "en"})
    response = client.post(reverse(page), {"username": username, "password": password})
    if response.status_code == 302:
        return Person.objects.get(pk=client.session["_auth_user_id"])
    return response.context.get("problem") or response.context["form"].errors.as_text()
