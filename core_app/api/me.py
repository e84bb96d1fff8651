from rest_framework import generics, serializers

from core_app.models import Person, Project
from core_app.queries.mail import mail_choices_of

from .views import actor_of


class MeSerializer(serializers.ModelSerializer):
    projects = serializers.SerializerMethodField(help_text="Those of which you are a member now.")
    mail_choices = serializers.SerializerMethodField(
        help_text="How you get each group of mail: `at_once`, `digest` or `inbox`."
    )

    class Meta:
        model = Person
        fields = [
            *["username", "name", "email", "role", "language", "unix_name"],
            *["projects", "mail_choices"],
        ]

    def get_projects(self, person: Person) -> list[int]:
        return list(Project.objects.with_member(person).values_list("pk", flat=True))

    def get_mail_choices(self, person: Person) -> dict[str, str]:
        return {group.value: how.value for group, how in mail_choices_of(person).items()}


class MeView(generics.RetrieveAPIView):
    """The person whose token or session this is."""

    serializer_class = MeSerializer

    def get_object(self) -> Person:
        return actor_of(self.request)
