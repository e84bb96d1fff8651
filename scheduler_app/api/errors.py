"""The API's exception handler. It is in this app because a preview can list allocations."""

from typing import Any

from django.core import exceptions as django
from django.db.models import Model
from django.http import Http404
from rest_framework import exceptions, serializers, views
from rest_framework.response import Response

from core_app.api.conditional import DuplicateRequest
from core_app.api.decisions import type_name
from core_app.api.fields import DurationHoursField
from core_app.errors import NeedsConfirmation, Refused
from core_app.utils.upload_limits import too_large_message


class EffectSerializer(serializers.Serializer):
    """What a decision would do to one allocation."""

    allocation = serializers.IntegerField(source="allocation.pk")
    title = serializers.CharField(source="allocation.title")
    project_name = serializers.CharField(source="allocation.project.name")
    was = serializers.DateTimeField(allow_null=True)
    becomes = serializers.DateTimeField(allow_null=True, help_text="Null: left without a slot.")
    by_hours = DurationHoursField(source="by", allow_null=True)
    firm = serializers.BooleanField()
    cut_short = serializers.BooleanField(help_text="The two times are its end, not its start.")


class UnattendedSerializer(serializers.Serializer):
    """A request or an allocation of someone who would leave. It is not stopped or cancelled."""

    type = serializers.SerializerMethodField(help_text="request or allocation.")
    id = serializers.IntegerField()
    code = serializers.CharField()
    title = serializers.CharField()
    state = serializers.CharField()
    requester = serializers.CharField(source="requester.username")
    project = serializers.IntegerField(source="project_id")

    def get_type(self, row: Model) -> str:
        return type_name(str(row._meta.model_name))


class LeaderlessProjectSerializer(serializers.Serializer):
    """A project that would have no active PI or deputy."""

    id = serializers.IntegerField()
    name = serializers.CharField()


class ProblemSerializer(serializers.Serializer):
    """Why nothing was done."""

    code = serializers.CharField()
    detail = serializers.CharField()


class ConflictSerializer(ProblemSerializer):
    """`refused` by the present state, `repeated`, or a preview: `unconfirmed` or `stale`."""

    effects = EffectSerializer(many=True, required=False)
    subject = EffectSerializer(required=False, help_text="The one that you advance or move.")
    unattended = UnattendedSerializer(many=True, required=False)
    leaderless_projects = LeaderlessProjectSerializer(many=True, required=False)
    fingerprint = serializers.CharField(required=False, help_text="Send it back as `confirmed`.")
    id = serializers.IntegerField(
        required=False, allow_null=True, help_text="If `repeated`, the `id` in the first answer."
    )


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, NeedsConfirmation):
        code = "stale" if error.stale else "unconfirmed"
        preview = {"code": code, "detail": str(error), "fingerprint": error.fingerprint}
        return Response(ConflictSerializer({**preview, **error.consequences}).data, 409)
    if isinstance(error, DuplicateRequest):
        return Response({"code": "repeated", "detail": str(error), "id": error.id}, 409)
    if isinstance(error, Refused):
        return Response({"code": "refused", "detail": str(error)}, 409)
    if isinstance(error, django.RequestDataTooBig | django.TooManyFilesSent):
        return Response({"code": "too_large", "detail": too_large_message()}, 413)
    if isinstance(error, django.ValidationError):
        errors = serializers.as_serializer_error(error)
        if general := errors.pop(django.NON_FIELD_ERRORS, None):
            errors["non_field_errors"] = general
        error = exceptions.ValidationError(errors)
    elif isinstance(error, django.PermissionDenied):
        error = exceptions.PermissionDenied(str(error) or None)
    elif isinstance(error, Http404):
        error = exceptions.NotFound()  # Django's own message names a model, in English
    response = views.exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, exceptions.APIException) and isinstance(error.detail, str):
        response.data = {"code": error.get_codes(), "detail": error.detail}
    response.data = _encodable(response.data)
    return response


def _encodable(errors: Any) -> Any:
    """Replace lone surrogates.

    Messages quote the input, and JSON allows them but UTF-8 does not.
    """
    if isinstance(errors, dict):
        return {_encodable(field): _encodable(each) for field, each in errors.items()}
    if isinstance(errors, list):
        return [_encodable(each) for each in errors]
    return str(errors).encode(errors="replace").decode()
