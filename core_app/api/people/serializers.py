from rest_framework import serializers

from core_app.api.views import ConfirmedSerializer
from core_app.models import Membership, Person

PROFILE = ["username", "name", "email", "role", "language", "unix_name"]


class PersonMembershipSerializer(serializers.ModelSerializer):
    class Meta:
        model = Membership
        fields = ["project", "position", "is_deputy", "ends_on"]


class PersonSerializer(serializers.ModelSerializer):
    email = serializers.CharField(required=False, allow_blank=True, help_text="It can be empty.")
    has_password = serializers.BooleanField(source="has_usable_password", read_only=True)
    memberships = PersonMembershipSerializer(
        many=True, read_only=True, help_text="Those past `ends_on` too. A PI needs none."
    )

    class Meta:
        model = Person
        fields = ["id", *PROFILE, "is_active", "has_password", "memberships"]
        # The service validates the person, as the admin does.
        extra_kwargs: dict = {"username": {"validators": []}, "unix_name": {"validators": []}}

    def validate_username(self, username: str) -> str:
        return Person.normalize_username(username)


class NewPersonSerializer(PersonSerializer):
    class Meta(PersonSerializer.Meta):
        fields = ["id", *PROFILE, "has_password", "memberships"]


class PersonChangesSerializer(ConfirmedSerializer, PersonSerializer):
    class Meta(PersonSerializer.Meta):
        fields = [*PersonSerializer.Meta.fields, "confirmed"]


class InvitedPersonSerializer(PersonSerializer):
    invitation_link = serializers.CharField(
        read_only=True,
        help_text="Empty if the invitation is mailed. Otherwise pass it on: it is shown only now.",
    )

    class Meta(PersonSerializer.Meta):
        fields = [*PersonSerializer.Meta.fields, "invitation_link"]
