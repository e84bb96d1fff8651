import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.conditional import ConditionalViewSet
from core_app.api.filters import IsoDateTimeFilter, TrueOrFalseFilter
from core_app.api.views import ID_PATTERN, actor_of, service_action, validated_body
from core_app.forms.facts import Facts, field_facts
from core_app.models import Mail, Person
from core_app.preconditions import require
from core_app.services.inbox import mark_as_read

from .serializers import InboxMailSerializer, MarkedSerializer


class InboxFilter(django_filters.FilterSet):
    unread = TrueOrFalseFilter("read_at", "isnull")
    since = IsoDateTimeFilter("created_at", "gte")
    until = IsoDateTimeFilter("created_at", "lt")


class InboxViewSet(ConditionalViewSet):
    """What the portal has written to you, newest first. Fetching a mail leaves it unread."""

    queryset = Mail.objects.none()
    serializer_class = InboxMailSerializer
    filterset_class = InboxFilter
    lookup_value_regex = ID_PATTERN

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        require(not actor_of(request).is_visitor)

    def get_queryset(self) -> QuerySet[Mail]:
        return actor_of(self.request).mails.defer("invitation")

    def facts(self, row: Mail) -> Facts:
        return field_facts(row, ["subject", "body"])

    @service_action()
    def mark_read(self, actor: Person, mail: Mail) -> None:
        """Mark it as read. A second call changes nothing."""
        mark_as_read(actor, mail)

    @extend_schema(request=None, responses=MarkedSerializer)
    @action(["post"], detail=False, url_path="mark-all-read")
    def mark_all_read(self, request: Request) -> Response:
        """Mark all your mail as read."""
        validated_body(request, serializers.Serializer)
        return Response({"marked": mark_as_read(actor_of(request))})
