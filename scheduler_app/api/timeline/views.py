from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.views import actor_of, validated_query
from core_app.models import Policy
from core_app.preconditions import require
from scheduler_app.queries.timeline.schedules import nodes_matching, schedules_of

from .serializers import TimelineNodeSerializer, TimelineQuerySerializer


class TimelineView(GenericAPIView):
    serializer_class = TimelineNodeSerializer
    filter_backends = ()

    @extend_schema(
        parameters=[TimelineQuerySerializer], responses=TimelineNodeSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """The nodes by name, with the bookings and maintenance in that time. Not for visitors."""
        viewer = actor_of(request)
        require(not viewer.is_visitor)
        query = validated_query(request, TimelineQuerySerializer)
        nodes: Any = self.paginate_queryset(nodes_matching(query["search"]))
        schedules = schedules_of(
            nodes, query["since"], query["until"], viewer, Policy.current(), timezone.now()
        )
        return self.get_paginated_response(self.get_serializer(schedules, many=True).data)
