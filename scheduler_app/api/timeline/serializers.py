from datetime import timedelta
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _
from rest_framework import serializers

from core_app.api.fields import IsoDateTimeField
from scheduler_app.queries.timeline.bookings import KINDS

DEFAULT_DAYS = 7
MAX_DAYS = 32  # any month fits, even with a change of the clocks


class TimelineQuerySerializer(serializers.Serializer):
    since = IsoDateTimeField(default=timezone.now, help_text="By default, now.")
    until = IsoDateTimeField(
        required=False, help_text=f"By default {DEFAULT_DAYS} days later, and at most {MAX_DAYS}."
    )
    search = serializers.CharField(
        default="", allow_blank=True, max_length=200, help_text="Words of a node or a GPU model."
    )

    def validate(self, query: dict[str, Any]) -> dict[str, Any]:
        since = query["since"]
        until = query.setdefault("until", since + timedelta(days=DEFAULT_DAYS))
        if not since < until <= since + timedelta(days=MAX_DAYS):
            message = _("It must be later than “since”, by at most %(days)s days.")
            raise serializers.ValidationError({"until": message % {"days": MAX_DAYS}})
        return query


class TimelineBookingSerializer(serializers.Serializer):
    """The fields from `allocation` on are empty unless you may read that allocation."""

    kind = serializers.ChoiceField(KINDS)
    gpus = serializers.IntegerField(help_text="On this node.")
    starts_at = serializers.DateTimeField(source="start")
    ends_at = serializers.DateTimeField(
        source="end", help_text="Its end, or the maintenance that will stop it."
    )
    project_name = serializers.CharField(source="project")
    is_loan = serializers.BooleanField()
    ours = serializers.BooleanField(help_text="You are a member of its project.")
    allocation = serializers.IntegerField(source="allocation.pk", allow_null=True)
    code = serializers.CharField(source="allocation.code", default="")
    title = serializers.CharField(source="allocation.title", default="")


class TimelineWindowSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField()
    reason = serializers.CharField()


class TimelineNodeSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="node.pk")
    name = serializers.CharField(source="node.name")
    gpu_model = serializers.CharField(source="node.gpu_model")
    gpus = serializers.IntegerField()
    unavailable = serializers.BooleanField(help_text="It gets no new work now.")
    bookings = TimelineBookingSerializer(many=True, help_text="In order of start.")
    maintenance = TimelineWindowSerializer(many=True)
