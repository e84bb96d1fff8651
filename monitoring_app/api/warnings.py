"""Warnings of underutilization."""

from datetime import datetime

import django_filters
from django.db.models import Prefetch, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.conditional import ConditionalViewSet
from core_app.api.fields import DurationHoursField, IsoDateTimeField, UsernameField
from core_app.api.filters import (
    IdFilter,
    IsoDateTimeFilter,
    TrueOrFalseFilter,
    multiple_choice_filter,
)
from core_app.api.views import ID_PATTERN, ReasonSerializer, actor_of, service_action
from core_app.errors import Refused
from core_app.models import Mail, Person, Policy
from monitoring_app.models import EnforcementBlocker, IdleWarning
from monitoring_app.queries.countdown import countdown
from monitoring_app.services import warnings as services
from monitoring_app.services.warnings import acknowledge_warning


class WarningMailSerializer(serializers.ModelSerializer):
    recipient = UsernameField(read_only=True)

    class Meta:
        model = Mail
        fields = ["recipient", "state", "accepted_at"]


class WarningSerializer(serializers.ModelSerializer):
    average_utilization = serializers.FloatField(source="average", help_text="In percent.")
    idle_hours = DurationHoursField(source="idle_for")
    mails = WarningMailSerializer(many=True)
    accepted_at = serializers.DateTimeField(
        allow_null=True, help_text="When the mail server first accepted it. The clock starts then."
    )
    acknowledged_by = UsernameField(read_only=True, allow_null=True)
    exemption_asked_by = UsernameField(read_only=True, allow_null=True)

    class Meta:
        model = IdleWarning
        fields = [
            *["id", "allocation", "issued_at", "average_utilization", "idle_hours", "action"],
            *["mails", "accepted_at", "acknowledged_by", "acknowledged_at", "outcome", "closed_at"],
            *["exemption_asked_by", "exemption_until", "exemption_reason"],
        ]


class AskExemptionSerializer(ReasonSerializer):
    until = IsoDateTimeField()


class CountdownSerializer(serializers.Serializer):
    deadline = serializers.DateTimeField(allow_null=True, help_text="Null until it is accepted.")
    stale = serializers.BooleanField(help_text="No fresh reading, so the clock stands still.")
    restraint = serializers.ChoiceField(
        EnforcementBlocker.choices, allow_null=True, help_text="What would hold the action back."
    )
    restraint_text = serializers.CharField(source="restraint.label", allow_null=True)


class WarningFilter(django_filters.FilterSet):
    outcome = multiple_choice_filter(IdleWarning.Outcome.choices)
    allocation = IdFilter()
    project = IdFilter("allocation__project")
    acknowledged = TrueOrFalseFilter("acknowledged_at", "isnull", exclude=True)
    since = IsoDateTimeFilter("issued_at", "gte")
    until = IsoDateTimeFilter("issued_at", "lt")


class WarningViewSet(ConditionalViewSet):
    """The warnings of your projects' allocations, newest first."""

    queryset = IdleWarning.objects.none()
    serializer_class = WarningSerializer
    filterset_class = WarningFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[IdleWarning]:
        visible = IdleWarning.objects.visible_to(actor_of(self.request))
        mails = Prefetch("mails", Mail.objects.select_related("recipient").order_by("pk"))
        return visible.select_related("acknowledged_by").prefetch_related(mails)

    @service_action()
    def acknowledge(self, actor: Person, warning: IdleWarning) -> None:
        """Say that the team has seen it. This does not stop the clock. For any member."""
        acknowledge_warning(actor, warning)

    @service_action(AskExemptionSerializer)
    def ask_exemption(
        self, actor: Person, warning: IdleWarning, until: datetime, reason: str
    ) -> None:
        """Ask the sysadmins for an exemption. This does not stop the clock. For any member."""
        services.ask_exemption(actor, warning, until, reason)

    @service_action()
    def grant_exemption(self, actor: Person, warning: IdleWarning) -> None:
        """Exempt its allocation as the team asked. For sysadmins."""
        services.grant_exemption(actor, warning)

    @extend_schema(responses=CountdownSerializer)
    @action(detail=True)
    def countdown(self, request: Request, pk: str) -> Response:
        """When a warning that is in force will be acted on, if its allocation stays idle."""
        warning = self.get_object()
        found = countdown(warning.allocation, Policy.current(), timezone.now())
        if found is None or found.warning != warning:
            raise Refused(_("This warning is no longer in force."))
        return Response(CountdownSerializer(found).data)
