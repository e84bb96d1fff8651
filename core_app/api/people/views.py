import django_filters
from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.conditional import ConditionalViewSet
from core_app.api.filters import (
    NameFilter,
    TrueOrFalseFilter,
    WordSearchFilter,
    multiple_choice_filter,
)
from core_app.api.views import ID_PATTERN, actor_of, detail_response, validated_body
from core_app.engine.lock import plan_lock
from core_app.forms.facts import Facts, facts_of, field_facts
from core_app.models import Membership, Person, Role
from core_app.preconditions import require
from core_app.services.administration import add_person, change_person
from core_app.signin import passwords

from .serializers import (
    InvitedPersonSerializer,
    NewPersonSerializer,
    PersonChangesSerializer,
    PersonSerializer,
)


class PersonFilter(django_filters.FilterSet):
    username = NameFilter()
    role = multiple_choice_filter(Role.choices)
    is_active = TrueOrFalseFilter()
    search = WordSearchFilter("username", "name", "email", "unix_name")


class PersonViewSet(ConditionalViewSet):
    """Everyone who has an account, by username. For sysadmins and coordinators."""

    queryset = Person.objects.none()
    serializer_class = PersonSerializer
    filterset_class = PersonFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[Person]:
        require(actor_of(self.request).is_staff)
        memberships = Prefetch("memberships", Membership.objects.order_by("project_id"))
        return Person.objects.prefetch_related(memberships)

    def facts(self, row: Person) -> Facts:
        return {**facts_of(row), **field_facts(row, ["language"])}

    @extend_schema(request=NewPersonSerializer, responses={201: InvitedPersonSerializer})
    def create(self, request: Request) -> Response:
        """Add a person, and invite them to choose a password. For sysadmins."""
        actor = actor_of(request)
        require(actor.is_sysadmin)
        fields = validated_body(request, NewPersonSerializer)
        with plan_lock():
            return self._invite(add_person(actor, **fields), 201)

    @extend_schema(request=PersonChangesSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change or deactivate a person. For sysadmins, after a preview if work is left behind."""
        actor, person = actor_of(request), self.get_object()
        require(actor.is_sysadmin)
        changes = validated_body(request, PersonChangesSerializer, partial=True)
        return detail_response(self, change_person(actor, person, **changes))

    @extend_schema(request=None, responses=InvitedPersonSerializer)
    @action(["post"], detail=True)
    def invite(self, request: Request, pk: str) -> Response:
        """Invite again someone who has no password. Earlier links stop working. For sysadmins."""
        person = self.get_object()
        validated_body(request, serializers.Serializer)
        return self._invite(person, 200)

    def _invite(self, person: Person, status: int) -> Response:
        link = passwords.invite(actor_of(self.request), person)
        response = detail_response(self, person, status)
        response.data["invitation_link"] = link or ""
        return response
