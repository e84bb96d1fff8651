"""People, their projects, and the rules of membership.

`team_rows` says who is in a project's team and who leads it. `may_be_member` says whose account
counts. Every other question about membership is answered from those two.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import F, Q, Value
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from core_app.utils.duplicates import duplicate_errors, rows_with_same_text
from core_app.utils.formats import one_line

if TYPE_CHECKING:
    from .signin import Identity

Row = TypeVar("Row", bound=models.Model)

DIRECTORY = "LDAP"  # the issuer of an `Identity` that is an entry of the directory
DIRECTORY_FIELDS = ("username", "name", "email", "unix_name")  # of a person, which it brings


class Role(models.TextChoices):
    RESEARCHER = "researcher", _("Researcher")
    SYSADMIN = "sysadmin", _("Sysadmin")
    COORDINATOR = "coordinator", _("Coordinator")
    VISITOR = "visitor", _("Visitor")


MEMBER_ROLES = (Role.RESEARCHER, Role.SYSADMIN, Role.COORDINATOR)


def may_be_member(prefix: str = "") -> Q:
    """`Person.may_be_member` as a filter. `prefix` leads to the person, such as "requester__"."""
    return Q(**{f"{prefix}is_active": True, f"{prefix}role__in": MEMBER_ROLES})


class PersonManager(BaseUserManager["Person"]):
    def create_user(self, username: str, password: str | None = None, **fields: Any) -> "Person":
        person = self.model(username=username, **fields)
        person.set_password(password)
        person.save()
        return person

    def create_superuser(
        self, username: str, password: str | None = None, **fields: Any
    ) -> "Person":
        return self.create_user(username, password, role=Role.SYSADMIN, **fields)

    def sysadmins(self) -> models.QuerySet["Person"]:
        return self.filter(role=Role.SYSADMIN, is_active=True)

    def local_sysadmins(self) -> list["Person"]:
        """Those who can log in while the directory is down."""
        unlinked = self.sysadmins().exclude(identities__issuer=DIRECTORY)
        return [person for person in unlinked if person.has_usable_password()]

    def named(self, username: str) -> "Person | None":
        """Find a person by username in any letter case. None if two people could match."""
        found = rows_with_same_text(self.all(), "username", username, accents_count=True)
        return _only([each for each in found if each.username == username] or found)

    def logging_in_as(self, typed: str) -> "Person | None":
        """Find a person by username, or else by an email address that one active person has."""
        owners = rows_with_same_text(
            self.filter(is_active=True), "email", typed, accents_count=True
        )
        return self.named(typed) or _only(owners)


def _only(people: list["Person"]) -> "Person | None":
    return people[0] if len(people) == 1 else None


KEEP_LOCAL_SYSADMIN = _(
    "One sysadmin must keep a local password, to log in when the directory is down. "
    "Add another one first."
)


def refuse_root(unix_name: str) -> None:
    if unix_name in ("root", "0"):
        raise ValidationError(_("root's processes are never signalled: give a personal account."))


class Person(AbstractBaseUser):
    username = models.CharField(
        _("username"), max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    name = models.CharField(_("full name"), max_length=150, blank=True)
    email = models.EmailField(_("email address"), blank=True)
    role = models.CharField(_("role"), max_length=20, choices=Role, default=Role.RESEARCHER)
    language = models.CharField(
        _("language"), max_length=5, choices=settings.LANGUAGES, default="es"
    )
    unix_name = models.CharField(
        _("Unix account"),
        max_length=64,
        blank=True,
        validators=[RegexValidator(r"^\w[\w.@-]*\Z"), refuse_root],
        help_text=_("Their account on the GPU nodes. It decides whose processes are stopped."),
    )
    is_active = models.BooleanField(
        _("active"), default=True, help_text=_("Switch off to take away all access at once.")
    )

    objects: ClassVar[PersonManager] = PersonManager()
    _cached_projects: dict[int, bool] | None = None
    # True in a call made with a token from `gpu login`, which has none of the staff's powers.
    has_limited_token = False

    USERNAME_FIELD = "username"
    REQUIRED_FIELDS = ["email"]

    class Meta:
        ordering = ["username"]
        verbose_name = _("person")
        verbose_name_plural = _("people")
        constraints = [
            models.UniqueConstraint(
                fields=["unix_name"],
                condition=~Q(unix_name=""),
                name="one_person_per_unix_account",
                violation_error_message=_("Someone else already has this Unix account."),
            )
        ]

    def __str__(self) -> str:
        return self.name or self.username

    def clean(self) -> None:
        super().clean()
        taken = {
            "username": _("A person with this username already exists: %(other)s."),
            "email": _("%(other)s already has this email address."),
        }
        errors: dict[str, ValidationError] = {}
        for field, message in taken.items():  # "peña" and "pena" are two people
            errors |= duplicate_errors(self, field, message, accents_count=True)
        if errors:
            raise ValidationError(errors)
        self._check_a_sysadmin_remains()
        self._check_may_return()

    def _check_a_sysadmin_remains(self) -> None:
        if self.pk is None or (self.is_active and self.role == Role.SYSADMIN):
            return
        if list(Person.objects.sysadmins()) == [self]:
            raise ValidationError(_("This is the only sysadmin. Name another one first."))
        if self.is_last_local_sysadmin():
            raise ValidationError(KEEP_LOCAL_SYSADMIN)

    def _check_may_return(self) -> None:
        if not (settings.LDAP and self.pk and self.is_active):
            return
        if self.identities.filter(is_listed=False, person__is_active=False).exists():
            message = _(
                "They are no longer in the directory, so the sync would deactivate them again. "
                "Unlink them first, under External accounts."
            )
            raise ValidationError({"is_active": message})

    def is_last_local_sysadmin(self) -> bool:
        """By what is stored, and only in a portal that has a directory."""
        return bool(settings.LDAP) and Person.objects.local_sysadmins() == [self]

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        super().clean_fields(exclude)
        if owned := [name for name in self.directory_fields() if name not in (exclude or ())]:
            stored = Person.objects.values(*owned).get(pk=self.pk)
            if changed := [name for name in owned if getattr(self, name) != stored[name]]:
                message = _("This comes from the directory. Change it there.")
                raise ValidationError(dict.fromkeys(changed, message))

    def directory_entry(self) -> "Identity | None":
        """None for everyone once the portal has no directory, so that they can be edited again."""
        if not (settings.LDAP and self.pk):
            return None
        return self.identities.filter(issuer=DIRECTORY).first()

    def directory_fields(self) -> list[str]:
        """What only the sync changes. A name or address that their entry lacks can be typed."""
        if not (entry := self.directory_entry()):
            return []
        return [name for name in DIRECTORY_FIELDS if name == "unix_name" or getattr(entry, name)]

    @property
    def is_sysadmin(self) -> bool:
        return self.is_staff and self.role == Role.SYSADMIN

    @property
    def is_visitor(self) -> bool:
        return self.role == Role.VISITOR

    @property
    def may_be_member(self) -> bool:
        return self.is_active and self.role in MEMBER_ROLES

    @property
    def is_staff(self) -> bool:
        """Whether they may read everything, including the admin."""
        has_role = self.role in (Role.SYSADMIN, Role.COORDINATOR)
        return self.is_active and has_role and not self.has_limited_token

    def must_abstain_for(self, requester: "Person") -> bool:
        """Nobody may decide on their own request if another sysadmin can decide it."""
        return self == requester and Person.objects.sysadmins().exclude(pk=self.pk).exists()

    def may_decide_for(self, requester: "Person") -> bool:
        return self.is_sysadmin and not self.must_abstain_for(requester)

    def current_projects(self) -> dict[int, bool]:
        """The id of each project that they are a member of, and whether they lead it."""
        if not self.may_be_member:
            return {}
        if self._cached_projects is not None:
            return self._cached_projects
        # Sorted, so that True wins for a PI who also has an ordinary membership.
        return dict(sorted(team_rows(["project", "is_deputy"], Q(person=self.pk))))

    def projects_lookup(self) -> "list[int] | ProjectQuerySet":
        """Their projects for an `__in` lookup: the cached ids, or else a subquery."""
        if self._cached_projects is not None:
            return list(self._cached_projects)
        return Project.objects.with_member(self)

    @contextmanager
    def projects_cached(self) -> Iterator[None]:
        """Read their projects only once in this block. Never call a service inside it."""
        self._cached_projects = self.current_projects()
        try:
            yield
        finally:
            self._cached_projects = None

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_sysadmin or (self.is_staff and ".view_" in perm)

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class MembershipQuerySet(models.QuerySet["Membership"]):
    def current(self, today: date | None = None) -> Self:
        return self.filter(Q(ends_on=None) | Q(ends_on__gte=today or timezone.localdate()))


@cache
def _pi_rows() -> models.QuerySet:
    """Each project's PI, with the columns of a deputy's membership. It is built only once."""
    projects = Project.objects.order_by()
    return projects.annotate(project=F("pk"), person=F("pi"), is_deputy=Value(True))


def team_rows(
    columns: list[str], where: Q, today: date | None = None, **membership: bool
) -> models.QuerySet:
    """A project's team is its PI and everyone with a current membership. The PI and deputies lead.

    The rows have the columns `project`, `person` and `is_deputy`, which is true for the PI too.
    `membership` filters everyone but the PI, so `is_deputy=True` gives the leaders.
    """
    others = Membership.objects.current(today).filter(where, **membership)
    # A union, because with an OR PostgreSQL expects half of all projects and scans whole tables.
    rows: models.QuerySet = _pi_rows().filter(where).values_list(*columns)
    return rows.union(others.values_list(*columns), all=True)


class ProjectQuerySet(models.QuerySet["Project"]):
    def with_member(self, person: Person, **membership: bool) -> Self:
        if not person.may_be_member:
            return self.none()
        return self.filter(pk__in=team_rows(["project"], Q(person=person.pk), None, **membership))

    def led_by(self, person: Person) -> Self:
        return self.with_member(person, is_deputy=True)

    def visible_to(self, person: Person) -> Self:
        return self.all() if person.is_staff else self.with_member(person)


class InProjectQuerySet(models.QuerySet[Row]):
    """For a model with a `project`."""

    def visible_to(self, person: Person) -> Self:
        return self.all() if person.is_staff else self.filter(project__in=person.projects_lookup())


class Project(models.Model):
    name = models.CharField(_("name"), max_length=120, unique=True)
    description = models.TextField(_("description"), blank=True)
    pi = models.ForeignKey(
        Person, models.PROTECT, related_name="+", verbose_name=_("principal investigator")
    )
    endorsement_required = models.BooleanField(
        _("the PI endorses its requests"),
        default=True,
        help_text=_("When off, its requests go straight to the sysadmins."),
    )
    directory_group = models.CharField(
        _("directory group"),
        max_length=500,
        blank=True,
        help_text=_("Its name or DN. The sync makes the people in it members of the project."),
    )

    objects = ProjectQuerySet.as_manager()
    _remembered: tuple[Person, dict[int, bool]] | None = None

    class Meta:
        ordering = ["name"]
        verbose_name = _("project")
        verbose_name_plural = _("projects")

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.name = one_line(self.name)
        errors = duplicate_errors(self, "name", _("There is already a project called %(other)s."))
        is_new_pi = self.pi_id and not Project.objects.filter(pk=self.pk, pi=self.pi_id).exists()
        if is_new_pi and not self.pi.may_be_member:
            message = _("A visitor or a deactivated person cannot lead a project.")
            errors["pi"] = ValidationError(message)
        if errors:
            raise ValidationError(errors)

    def members(self, **membership: bool) -> models.QuerySet[Person]:
        team = team_rows(["person"], Q(project=self.pk), None, **membership)
        return Person.objects.filter(may_be_member(), pk__in=team)

    def leaders(self) -> models.QuerySet[Person]:
        """The PI and the deputies."""
        return self.members(is_deputy=True)

    def contacts_for(self, requester: Person) -> list[Person]:
        """Who is notified about the requester's work, even if they and the PI are deactivated."""
        if requester.is_active or self.pi.is_active:
            return [requester, self.pi]
        return [*self.members(), *Person.objects.sysadmins()]

    def has_member(self, person: Person) -> bool:
        return self.pk in self._projects_of(person)

    def is_led_by(self, person: Person) -> bool:
        return self._projects_of(person).get(self.pk, False)

    def remember(self, person: Person, is_deputy: bool | None) -> None:
        """Cache the person's projects on this instance. Only programs written for 0.2.0 call it."""
        self._remembered = person, person.current_projects()

    def _projects_of(self, person: Person) -> dict[int, bool]:
        if self._remembered and self._remembered[0] == person:
            return self._remembered[1]
        return person.current_projects()


EXTERNAL_NEEDS_LAST_DAY = models.CheckConstraint(
    condition=~Q(position="external", ends_on=None),
    name="external_membership_ends",
    violation_error_message=_("An external collaborator's membership needs a last day."),
)


class Membership(models.Model):
    class Position(models.TextChoices):
        POSTDOC = "postdoc", _("Postdoc")
        STUDENT = "student", _("PhD student")
        EXTERNAL = "external", _("External collaborator")
        RESEARCHER = "researcher", _("Researcher")

    project = models.ForeignKey(
        Project, models.CASCADE, related_name="memberships", verbose_name=_("project")
    )
    person = models.ForeignKey(
        Person, models.CASCADE, related_name="memberships", verbose_name=_("person")
    )
    position = models.CharField(
        _("position"), max_length=20, choices=Position, default=Position.RESEARCHER
    )
    is_deputy = models.BooleanField(_("deputy of the PI"), default=False)
    ends_on = models.DateField(_("last day"), null=True, blank=True)
    from_directory = models.BooleanField(default=False, editable=False)

    objects = MembershipQuerySet.as_manager()

    class Meta:
        verbose_name = _("membership")
        verbose_name_plural = _("memberships")
        constraints = [
            models.UniqueConstraint(fields=["project", "person"], name="one_membership_each"),
            EXTERNAL_NEEDS_LAST_DAY,
        ]

    def __str__(self) -> str:
        return f"{self.person} · {self.project}"

    @property
    def is_current(self) -> bool:
        """`current()` and `may_be_member` for one row, so that a list needs no query for each."""
        has_ended = self.ends_on is not None and self.ends_on < timezone.localdate()
        return self.person.may_be_member and not has_ended

    @property
    def follows_group(self) -> bool:
        """Whether the sync would add them again if they were removed."""
        is_synced = bool(settings.LDAP) and self.from_directory
        return is_synced and bool(self.project.directory_group) and self.person.may_be_member

    def check_removable(self) -> None:
        if self.follows_group and self.person_id != self.project.pi_id:
            message = _("%(person)s is a member through the group %(group)s. Remove them from it.")
            names = {"person": self.person, "group": self.project.directory_group}
            raise ValidationError(message, params=names)
