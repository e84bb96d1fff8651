"""Maintenance windows."""

import django_filters
from django.db.models import Prefetch, QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.conditional import ConditionalViewSet
from core_app.api.fields import IsoDateTimeField
from core_app.api.filters import IsoDateTimeFilter, NameFilter, TrueOrFalseFilter
from core_app.api.views import (
    ID_PATTERN,
    ConfirmedSerializer,
    DecidingSerializer,
    actor_of,
    detail_response,
    service_action,
    validated_body,
)
from core_app.models import Person
from scheduler_app.models import Allocation, MaintenanceWindow
from scheduler_app.models.maintenance import WindowQuerySet
from scheduler_app.services.maintenance import cancel_maintenance, schedule_maintenance

from .fields import NodeNameField


class MaintenanceWindowSerializer(serializers.ModelSerializer):
    nodes = NodeNameField(many=True, read_only=True)
    under_way = serializers.BooleanField(source="is_under_way")
    affected = serializers.PrimaryKeyRelatedField[Allocation](
        many=True, read_only=True, help_text="The affected allocations that you may see."
    )

    class Meta:
        model = MaintenanceWindow
        fields = [
            *["id", "nodes", "starts_at", "ends_at", "reason"],
            *["under_way", "cancelled_at", "affected"],
        ]


class WindowTermsSerializer(ConfirmedSerializer):
    nodes = NodeNameField(many=True)
    starts_at = IsoDateTimeField()
    ends_at = IsoDateTimeField()
    reason = serializers.CharField(help_text="Everyone reads it, visitors too.")


class WindowFilter(django_filters.FilterSet):
    node = NameFilter("nodes__name")
    ahead = TrueOrFalseFilter(method="by_ahead", help_text="Under way or still to come.")
    since = IsoDateTimeFilter("ends_at", "gt", help_text="It ends after this.")
    until = IsoDateTimeFilter("starts_at", "lt", help_text="It starts before this.")

    def by_ahead(self, windows: WindowQuerySet, _name: str, wanted: bool) -> WindowQuerySet:
        ahead = windows.ahead(timezone.now())
        return ahead if wanted else windows.exclude(pk__in=ahead)


class MaintenanceViewSet(ConditionalViewSet):
    """Maintenance windows, by their start. Everyone reads them."""

    queryset = MaintenanceWindow.objects.none()
    serializer_class = MaintenanceWindowSerializer
    filterset_class = WindowFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[MaintenanceWindow]:
        visible = Allocation.objects.visible_to(actor_of(self.request))
        windows: QuerySet[MaintenanceWindow] = MaintenanceWindow.objects.all()
        return windows.prefetch_related("nodes", Prefetch("affected", visible))

    @extend_schema(request=WindowTermsSerializer)
    def create(self, request: Request) -> Response:
        """Schedule a window. For sysadmins, after a preview if anyone is affected."""
        terms = validated_body(request, WindowTermsSerializer)
        return detail_response(self, schedule_maintenance(actor_of(request), **terms), 201)

    @extend_schema(request=WindowTermsSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a window. For sysadmins, after a preview if anyone is affected."""
        window = self.get_object()
        kept = {name: getattr(window, name) for name in ("starts_at", "ends_at", "reason")}
        changes = validated_body(request, WindowTermsSerializer, partial=True, stored=window)
        terms = kept | {"nodes": window.nodes.all()} | changes
        return detail_response(
            self, schedule_maintenance(actor_of(request), window=window, **terms)
        )

    @service_action(DecidingSerializer)
    def cancel(self, actor: Person, window: MaintenanceWindow, reason: str, confirmed: str) -> None:
        """Call it off. One that is under way ends now. For sysadmins."""
        cancel_maintenance(actor, window, reason, confirmed)
