"""The decision log in the API."""

import django_filters
from django.db.models import Model, QuerySet
from rest_framework import serializers, viewsets
from rest_framework.generics import GenericAPIView
from rest_framework.response import Response

from core_app.models import Act, Decision, Project
from core_app.queries.log_search import decisions_matching
from core_app.utils.formats import choice_label

from .fields import UsernameField
from .filters import (
    IdFilter,
    IsoDateTimeFilter,
    NameFilter,
    WordSearchFilter,
    multiple_choice_filter,
)
from .views import ID_PATTERN, actor_of, paginated_response

# The API has its own names for these models, so that renaming a model does not change it.
SUBJECTS = {"gpurequest": "request", "maintenancewindow": "maintenance"}


def type_name(model_name: str) -> str:
    return SUBJECTS.get(model_name, model_name)


class DecisionSerializer(serializers.ModelSerializer):
    actor = UsernameField(
        read_only=True, allow_null=True, help_text="Null: the portal applied a rule."
    )
    act_text = serializers.SerializerMethodField()
    subject_type = serializers.SerializerMethodField(
        help_text="request, allocation, maintenance, node, project, membership or person."
    )

    class Meta:
        model = Decision
        fields = [
            *["id", "at", "actor", "act", "act_text", "detail", "reason", "project"],
            *["subject_type", "subject_id", "subject_name"],
        ]

    def get_act_text(self, decision: Decision) -> str:
        return choice_label(decision, "act")

    def get_subject_type(self, decision: Decision) -> str:
        return type_name(decision.subject_type.model)


class DecisionSearchFilter(WordSearchFilter):
    def filter(self, rows: QuerySet, value: str) -> QuerySet:
        return rows.filter(decisions_matching((value or "").split()))


class DecisionFilter(django_filters.FilterSet):
    act = multiple_choice_filter(Act.choices)
    actor = NameFilter("actor__username")
    project = IdFilter()
    since = IsoDateTimeFilter("at", "gte")
    until = IsoDateTimeFilter("at", "lt")
    search = DecisionSearchFilter()


class DecisionViewSet(viewsets.ReadOnlyModelViewSet):
    """Who decided what, when and why, newest first. A team reads its own project's."""

    queryset = Decision.objects.none()
    serializer_class = DecisionSerializer
    filterset_class = DecisionFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[Decision]:
        person = actor_of(self.request)
        decisions = Decision.objects.select_related("actor", "subject_type")
        if person.is_staff:
            return decisions
        return decisions.filter(project__in=Project.objects.visible_to(person))


def decisions_about(view: GenericAPIView, subject: Model) -> Response:
    decisions = Decision.objects.about(subject).select_related("subject_type")
    return paginated_response(view, decisions, DecisionSerializer)
