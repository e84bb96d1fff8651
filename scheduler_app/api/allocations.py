"""The API of allocations: list, detail, manual entry and actions."""

from typing import Any

import django_filters
from django.db.models import F, OuterRef, Prefetch, QuerySet, Subquery
from django.utils import timezone
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.conditional import ConditionalViewSet
from core_app.api.decisions import DecisionSerializer, decisions_about
from core_app.api.filters import (
    IdFilter,
    IsoDateTimeFilter,
    NameFilter,
    TrueOrFalseFilter,
    WordSearchFilter,
    multiple_choice_filter,
)
from core_app.api.views import (
    ID_PATTERN,
    ReasonSerializer,
    actor_of,
    detail_response,
    service_action,
    validated_body,
)
from core_app.errors import Refused
from core_app.models import Person, Policy, Priority
from core_app.preconditions import require
from core_app.utils.formats import from_hours
from scheduler_app.models import Allocation, EndReason, Holding, Kind, State, Wait
from scheduler_app.models.allocations import prefetch_placements
from scheduler_app.queries.extensions import extension_request_deadline, longest_extension
from scheduler_app.queries.snapshot import take_snapshot
from scheduler_app.services import (
    allocations,
    extensions,
    loans,
    manual_allocations,
    queue,
    shrinking,
)

from . import allocation_serializers as serializers
from .allocation_detail import AllocationDetailSerializer


def _with_serializer_data(rows: QuerySet[Allocation]) -> QuerySet[Allocation]:
    wait = Wait.objects.in_force(timezone.now()).filter(allocation=OuterRef("pk"))
    # Only these columns, because building a Gpu and a Node for each holding is slow.
    bound_gpus = Holding.objects.annotate(
        node_name=F("gpu__node__name"), index=F("gpu__index"), uuid=F("gpu__uuid")
    ).order_by("gpu__node", "index")
    return (
        rows.select_related("project", "requester", "waits_for__project")
        .annotate(wait_until=Subquery(wait.values("until")), requeued_as_id=F("requeued_as"))
        .prefetch_related(
            prefetch_placements(), Prefetch("holdings", bound_gpus, to_attr="gpus_bound")
        )
    )


def allocations_for_api(person: Person) -> QuerySet[Allocation]:
    """The allocations that the person may see, with all that `AllocationSerializer` reads."""
    return _with_serializer_data(Allocation.objects.visible_to(person))


class AllocationFilter(django_filters.FilterSet):
    state = multiple_choice_filter(State.choices)
    end_reason = multiple_choice_filter(EndReason.choices)
    priority = multiple_choice_filter(Priority.choices)
    project = IdFilter()
    requester = NameFilter("requester__username")
    node = NameFilter("placements__node__name")
    firm = TrueOrFalseFilter()
    is_trial = TrueOrFalseFilter()
    kind = django_filters.ChoiceFilter(
        choices=Kind.choices, method=lambda rows, _name, kind: rows.of_kind(kind)
    )
    since = IsoDateTimeFilter("ends_at", "gt", help_text="Its slot ends after this.")
    until = IsoDateTimeFilter("starts_at", "lt", help_text="Its slot starts before this.")
    search = WordSearchFilter("title", "project__name", "requester__username", "requester__name")


class AllocationViewSet(ConditionalViewSet):
    """Your projects' allocations, newest first. Times are planned until it starts."""

    queryset = Allocation.objects.none()
    serializer_class = serializers.AllocationSerializer
    filterset_class = AllocationFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[Allocation]:
        person = actor_of(self.request)
        return (
            Allocation.objects.visible_to(person)
            if self.action == "list"
            else allocations_for_api(person)
        )

    def filter_queryset(self, queryset: Any) -> Any:
        """Building the filters is slow, so skip it when the request uses none."""
        asked = self.request.query_params.keys() & AllocationFilter.base_filters.keys()
        return super().filter_queryset(queryset) if asked else queryset

    def paginate_queryset(self, queryset: Any) -> Any:
        if self.action != "list":
            return super().paginate_queryset(queryset)
        # Choose the page's ids first, so that the database joins only those rows.
        ids = super().paginate_queryset(queryset.values_list("pk", flat=True)) or []
        return list(_with_serializer_data(Allocation.objects.filter(pk__in=ids)))

    @extend_schema(responses=AllocationDetailSerializer)
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return Response(AllocationDetailSerializer(self.get_object()).data)

    @extend_schema(request=serializers.QueuedEntrySerializer)
    def create(self, request: Request) -> Response:
        """Put an allocation in the queue with no request. For sysadmins."""
        allocation, terms = _entry(
            request, serializers.QueuedEntrySerializer, "node", "pinned_start"
        )
        return detail_response(
            self, manual_allocations.enter_queued(actor_of(request), allocation, **terms), 201
        )

    @extend_schema(request=serializers.RunningEntrySerializer, responses={201: serializer_class})
    @action(["post"], detail=False, url_path="enter-running")
    def enter_running(self, request: Request) -> Response:
        """Record work that is already running, so that a cluster can move in. For sysadmins."""
        form = serializers.RunningEntrySerializer
        allocation, terms = _entry(request, form, "running_on", "started_at")
        gpus = terms.pop("running_on")
        return detail_response(
            self,
            manual_allocations.enter_running(actor_of(request), allocation, gpus, **terms),
            201,
        )

    @service_action(serializers.ReleaseSerializer)
    def release(
        self, actor: Person, allocation: Allocation, reason: str, gpus: list[str] | None = None
    ) -> None:
        """Give it back, or leave the queue. For its requester, the PI or a deputy.

        With `gpus`, it gives back only those, which must have no process, and stops nothing.
        """
        if "gpus" in self.request.query_params:  # ignoring it would release everything
            raise ValidationError({"gpus": _("Send this list in the body, not in the address.")})
        if gpus is None:
            allocations.release_allocation(actor, allocation, reason)
        else:
            shrinking.give_back_gpus(actor, allocation, gpus, reason)

    @service_action(serializers.ShorteningSerializer)
    def shorten(self, actor: Person, allocation: Allocation, **values: Any) -> None:
        """Give it less time, waiting or running. For its requester, the PI or a deputy."""
        shrinking.shorten_allocation(actor, allocation, **values)

    @service_action()
    def start_now(self, actor: Person, allocation: Allocation) -> None:
        """Start at once, if that delays nobody. For its requester, the PI or a deputy."""
        queue.start_now(actor, allocation)

    @extend_schema(request=None, responses={201: serializer_class})
    @action(["post"], detail=True)
    def requeue(self, request: Request, pk: str) -> Response:
        """Queue the time left after a termination or interruption, as a new allocation.

        One that is running on a faulty GPU is released first, which stops its work.
        """
        return detail_response(
            self, queue.requeue_allocation(actor_of(request), self.get_object()), 201
        )

    @service_action(ReasonSerializer)
    def stop(self, actor: Person, allocation: Allocation, reason: str) -> None:
        """Stop it, or take it out of the queue. For sysadmins, with a reason."""
        allocations.stop_allocation(actor, allocation, reason)

    @service_action(ReasonSerializer)
    def force_release(self, actor: Person, allocation: Allocation, reason: str) -> None:
        """End a stop that was never seen to take effect. For sysadmins, with a reason."""
        allocations.force_release(actor, allocation, reason)

    @service_action(ReasonSerializer)
    def resume(self, actor: Person, allocation: Allocation, reason: str) -> None:
        """Resume it after a pause. For sysadmins."""
        allocations.resume_allocation(actor, allocation, reason)

    @service_action(serializers.ExemptionSerializer)
    def exempt(self, actor: Person, allocation: Allocation, **values: Any) -> None:
        """Exempt it from the idle rule until a time. For sysadmins, with a reason."""
        allocations.exempt_allocation(actor, allocation, **values)

    @service_action(ReasonSerializer)
    def end_exemption(self, actor: Person, allocation: Allocation, reason: str) -> None:
        """Apply the idle rule to it again. For sysadmins, with a reason."""
        allocations.end_exemption(actor, allocation, reason)

    @service_action(ReasonSerializer)
    def lift_wait(self, actor: Person, allocation: Allocation, reason: str) -> None:
        """Lift the wait that its termination put on its requester. For sysadmins, with a reason."""
        allocations.lift_wait(actor, allocation, reason)

    @service_action(ReasonSerializer)
    def allow_borrowing(self, actor: Person, allocation: Allocation, reason: str) -> None:
        """Lift the ban on borrowing that it put on its requester. For sysadmins, with a reason."""
        loans.allow_borrowing(actor, allocation, reason)

    @service_action(serializers.AdvanceSerializer)
    def advance(self, actor: Person, allocation: Allocation, **values: Any) -> None:
        """Give it precedence. For coordinators and sysadmins, with a reason, after a preview."""
        queue.advance_allocation(actor, allocation, **values)

    @service_action(serializers.PostponementSerializer)
    def postpone(self, actor: Person, allocation: Allocation, **values: Any) -> None:
        """Start it later. For coordinators and sysadmins, with a reason, after a preview."""
        queue.postpone_allocation(actor, allocation, **values)

    @service_action(serializers.MoveSerializer)
    def move(self, actor: Person, allocation: Allocation, **values: Any) -> None:
        """Give it another node, or any. For sysadmins, with a reason, after a preview."""
        queue.move_allocation(actor, allocation, **values)

    @service_action(serializers.ExtraTimeSerializer)
    def extend(self, actor: Person, allocation: Allocation, **values: Any) -> None:
        """Add hours, unasked and at any time. For sysadmins, with a reason."""
        extensions.extend_allocation(actor, allocation, **values)

    @extend_schema(responses=serializers.LongestExtensionSerializer)
    @action(detail=True, url_path="longest-extension")
    def longest_extension(self, request: Request, pk: str) -> Response:
        """How much more time a running allocation could ask for, and by when."""
        allocation, policy = self.get_object(), Policy.current()
        if not allocation.is_running:
            raise Refused(_("Only a running allocation can be extended."))
        snapshot = take_snapshot(policy, timezone.now())
        longest = {
            "hours": longest_extension(allocation, snapshot, policy),
            "ask_by": extension_request_deadline(allocation, policy),
        }
        return Response(serializers.LongestExtensionSerializer(longest).data)

    @extend_schema(responses=DecisionSerializer(many=True), filters=False)
    @action(detail=True)
    def decisions(self, request: Request, pk: str) -> Response:
        """What has been decided about it, newest first."""
        return decisions_about(self, self.get_object())


def _entry(
    request: Request, form: type[serializers.EntrySerializer], *terms: str
) -> tuple[Allocation, dict[str, Any]]:
    """Return the unsaved allocation, and the other arguments for the service."""
    require(actor_of(request).is_sysadmin)  # first, since a 400 would reveal who has an account
    values = validated_body(request, form)
    given = {name: values.pop(name) for name in (*terms, "reason", "confirmed")}
    return Allocation(duration=from_hours(values.pop("hours")), **values), given
