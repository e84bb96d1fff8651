"""Checks that the LDAP directory answers, and how the last sync went."""

from collections.abc import Iterator

from django.conf import settings
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from core_app.directory.listing import DirectoryError
from core_app.findings import Finding, Level, ago, fault, ok, warning
from core_app.models import DirectorySync, Identity, Person
from core_app.models.people import DIRECTORY


def check_directory() -> Iterator[Finding]:
    if not settings.LDAP:
        return
    from core_app.directory.server import probe

    subject = _("Directory")
    try:
        probe()
    except DirectoryError as error:
        fix = _(
            "Check the server, its certificate and the LDAP settings. Until it answers, nobody is "
            "changed, and only local passwords work."
        )
        yield fault(subject, f"{settings.LDAP['URL']}: {_(error.what)}: {error.cause}", fix)
    else:
        yield ok(subject, _("%(server)s answers.") % {"server": settings.LDAP["URL"]})
    if not Person.objects.local_sysadmins():
        seen = _("No sysadmin has a local password, to log in when the directory is down.")
        yield warning(subject, seen, _("Add one with `cluster-portal createsuperuser`."))
    yield from _check_last_sync()


def _check_last_sync() -> Iterator[Finding]:
    subject, sync, link = _("Directory sync"), DirectorySync.current(), reverse("admin:directory")
    fix = _("Run `cluster-portal sync_ldap --dry-run`, and read the worker's log.")
    if sync.failure:
        yield Finding(Level.FAULT, subject, sync.problem, fix, link)
    elif sync.synced_at is None:
        yield Finding(Level.WARNING, subject, _("It has never run."), fix, link)
    else:
        seen = _("It last ran %(ago)s.") % {"ago": ago(sync.synced_at)}
        is_late = timezone.now() - sync.synced_at > 3 * DirectorySync.INTERVAL
        yield Finding(Level.FAULT, subject, seen, fix, link) if is_late else ok(subject, seen)
    waiting = Identity.objects.filter(issuer=DIRECTORY, person=None).count()
    counts = {"held": len(sync.held), "waiting": waiting, "problems": len(sync.problems)}
    if any(counts.values()):
        seen = _(
            "Changes to confirm: %(held)s. Entries to link: %(waiting)s. Problems: %(problems)s."
        )
        fix = _("They are listed at %(link)s.") % {"link": link}
        yield Finding(Level.WARNING, subject, seen % counts, fix, link)
