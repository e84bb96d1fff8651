"""Projects in the API, with their members."""

from typing import Any

import django_filters
from django.conf import settings
from django.db.models import F, Prefetch, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext_lazy as _
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.forms.facts import Fact, Facts, facts_of
from core_app.models import Membership, Person, Project
from core_app.preconditions import require
from core_app.services import projects
from core_app.services.administration import add_project, change_project
from core_app.utils.datetimes import check_year

from .conditional import ConditionalViewSet
from .fields import UsernameField
from .filters import NameFilter, WordSearchFilter
from .views import (
    ID_PATTERN,
    ConfirmedSerializer,
    actor_of,
    detail_response,
    service_action,
    validated_body,
)

USERNAME = OpenApiParameter("username", str, OpenApiParameter.PATH)


class MemberSerializer(serializers.Serializer):
    username = serializers.CharField(source="person.username", read_only=True)
    name = serializers.CharField(source="person.name", read_only=True)
    position = serializers.ChoiceField(
        Membership.Position.choices, default=Membership.Position.RESEARCHER.value
    )
    is_deputy = serializers.BooleanField(default=False)
    ends_on = serializers.DateField(
        default=None, allow_null=True, validators=[check_year], help_text="Their last day."
    )
    is_current = serializers.BooleanField(
        read_only=True, help_text="False after their last day, and while they are deactivated."
    )


class ProjectSerializer(serializers.ModelSerializer):
    pi = UsernameField(read_only=True)
    members = MemberSerializer(
        source="memberships", many=True, help_text="Besides the PI; those past `ends_on` too."
    )

    class Meta:
        model = Project
        fields = ["id", "name", "description", "pi", "endorsement_required", "members"]
        fields += ["directory_group"]

    def to_representation(self, project: Project) -> dict[str, Any]:
        values = super().to_representation(project)
        if not actor_of(self.context["request"]).is_staff:
            del values["directory_group"]
        return values


class NewProjectSerializer(ProjectSerializer):
    pi = UsernameField(
        queryset=Person.objects.all(),
        error_messages={"does_not_exist": _("Nobody has this username.")},
    )
    members = MemberSerializer(source="memberships", many=True, read_only=True)

    class Meta(ProjectSerializer.Meta):
        # The service validates the project, as the admin does.
        extra_kwargs: dict = {"name": {"validators": []}}

    def validate_directory_group(self, group: str) -> str:
        if group and not settings.LDAP:
            raise serializers.ValidationError(
                _("This portal has no directory. To add one, set LDAP_URL and LDAP_BASE.")
            )
        return group


class ProjectChangesSerializer(ConfirmedSerializer, NewProjectSerializer):
    class Meta(NewProjectSerializer.Meta):
        fields = [*ProjectSerializer.Meta.fields, "confirmed"]


class EndorsementSerializer(serializers.Serializer):
    endorsement_required = serializers.BooleanField()


class ProjectFilter(django_filters.FilterSet):
    name = NameFilter()
    pi = NameFilter("pi__username")
    search = WordSearchFilter("name", "description")


class ProjectViewSet(ConditionalViewSet):
    """Your projects, or all of them for sysadmins and coordinators."""

    queryset = Project.objects.none()
    serializer_class = ProjectSerializer
    filterset_class = ProjectFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[Project]:
        members = Membership.objects.select_related("person").order_by("person__username")
        visible = Project.objects.visible_to(actor_of(self.request))
        others = members.exclude(person=F("project__pi"))
        return visible.select_related("pi").prefetch_related(Prefetch("memberships", others))

    def facts(self, row: Project) -> Facts:
        members = repr(MemberSerializer(row.memberships.all(), many=True).data)
        return {**facts_of(row), "members": Fact("members", members)}

    @extend_schema(request=NewProjectSerializer, responses={201: ProjectSerializer})
    def create(self, request: Request) -> Response:
        """Add a project. For sysadmins."""
        actor = actor_of(request)
        require(actor.is_sysadmin)  # first, or a 400 would reveal who has an account
        fields = validated_body(request, NewProjectSerializer)
        return detail_response(self, add_project(actor, **fields), 201)

    @extend_schema(request=ProjectChangesSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a project. For sysadmins, after a preview if its old PI leaves work behind."""
        actor, project = actor_of(request), self.get_object()
        require(actor.is_sysadmin)
        changes = validated_body(request, ProjectChangesSerializer, partial=True, stored=project)
        return detail_response(self, change_project(actor, project, **changes))

    @service_action(EndorsementSerializer)
    def set_endorsement(self, actor: Person, project: Project, endorsement_required: bool) -> None:
        """Say whether its requests pass through the PI. For the PI, a deputy or a sysadmin."""
        projects.set_endorsement(actor, project, endorsement_required)

    @extend_schema(request=MemberSerializer, responses=MemberSerializer, parameters=[USERNAME])
    @action(["put"], detail=True, url_path=r"members/(?P<username>[\w.@+-]+)")
    def member(self, request: Request, pk: str, username: str) -> Response:
        """Add a member, or replace their terms. For the PI, a deputy or a sysadmin."""
        actor, project = actor_of(request), self.get_object()
        # First, or a 404 would reveal who has an account.
        require(projects.may_manage(actor, project))
        if (person := projects.person_named(username)) is None:
            raise Http404
        terms = validated_body(request, MemberSerializer)
        return Response(MemberSerializer(projects.set_member(actor, project, person, **terms)).data)

    @extend_schema(parameters=[USERNAME])
    @member.mapping.delete
    def remove_member(self, request: Request, pk: str, username: str) -> Response:
        """Remove a member. For the PI, a deputy or a sysadmin."""
        members = self.get_object().memberships
        membership = get_object_or_404(members, person=projects.person_named(username))
        projects.remove_member(actor_of(request), membership)
        return Response(status=204)
