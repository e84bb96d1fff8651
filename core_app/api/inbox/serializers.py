from django.conf import settings
from rest_framework import serializers

from core_app.models import Mail
from core_app.utils.formats import choice_label


class InboxMailSerializer(serializers.ModelSerializer):
    """It is in the language that you had when it was written."""

    url = serializers.SerializerMethodField(help_text="The page that it is about.")
    state_text = serializers.SerializerMethodField()

    class Meta:
        model = Mail
        fields = ["id", "created_at", "subject", "body", "url", "state", "state_text", "read_at"]
        read_only_fields = fields

    def get_url(self, mail: Mail) -> str:
        return f"{settings.PORTAL_URL}{mail.link}"

    def get_state_text(self, mail: Mail) -> str:
        return choice_label(mail, "state")


class MarkedSerializer(serializers.Serializer):
    marked = serializers.IntegerField(help_text="How many were unread.")
