"""Nodes. Everyone reads their hardware and counts, and only staff what runs there."""

from functools import cached_property
from typing import Any

import django_filters
from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from core_app.api.conditional import ConditionalViewSet
from core_app.api.fields import MAX_INTEGER
from core_app.api.filters import NameFilter, TrueOrFalseFilter
from core_app.api.views import (
    ID_PATTERN,
    DecidingSerializer,
    ReasonSerializer,
    actor_of,
    detail_response,
    service_action,
    validated_body,
)
from core_app.forms.facts import Facts
from core_app.models import Person, Policy
from core_app.preconditions import require
from scheduler_app.facts import with_gpus_to_confirm
from scheduler_app.models import Gpu, HealthFinding, Node
from scheduler_app.queries.occupancy import GpuCounts, node_counts
from scheduler_app.services import health, inventory, loans, maintenance


class GpuProcessSerializer(serializers.Serializer):
    pid = serializers.IntegerField()
    user = serializers.CharField()
    protected = serializers.BooleanField(help_text="It is never signalled.")
    stopped = serializers.BooleanField()
    memory_mib = serializers.IntegerField(allow_null=True)
    started = serializers.FloatField(required=False, help_text="Seconds since the node's boot.")
    container = serializers.CharField(required=False, help_text="The id of its Docker container.")


class GpuSerializer(serializers.ModelSerializer):
    processes = GpuProcessSerializer(
        source="every_process",
        many=True,
        allow_null=True,
        help_text="Null: the listing failed, which is not an empty one.",
    )
    leftover_mib = serializers.IntegerField(
        allow_null=True, help_text="Memory in use with no process, if it is enough to occupy it."
    )

    class Meta:
        model = Gpu
        fields = [
            *["uuid", "index", "name", "status", "memory_mib"],
            *["fault", "observed_at", "processes", "leftover_mib", "faulty_since"],
        ]


class NodeDetailsSerializer(serializers.Serializer):
    hostname = serializers.CharField()
    driver = serializers.CharField()
    fault = serializers.CharField()
    worker_user = serializers.CharField()
    signals_everyone = serializers.BooleanField()
    out_of_service_reason = serializers.CharField()
    gpus = GpuSerializer(many=True)


class FindingSerializer(serializers.Serializer):
    code = serializers.CharField(help_text=", ".join(HealthFinding.Code.values))
    subject = serializers.CharField(
        help_text="A GPU's UUID, a port such as mlx5_0/1, a mount point, or empty for the node."
    )
    text = serializers.CharField()
    since = serializers.DateTimeField()


class CountsSerializer(serializers.Serializer):
    """A node's confirmed GPUs."""

    total = serializers.IntegerField()
    free = serializers.IntegerField()
    held = serializers.IntegerField(help_text="By an allocation.")
    occupied = serializers.IntegerField(help_text="In use, or with leftover memory, and not held.")
    unavailable = serializers.IntegerField(
        help_text="Unread, faulty, in maintenance or out of service."
    )


class NodeSerializer(serializers.ModelSerializer):
    gpus = serializers.SerializerMethodField()
    enforced = serializers.BooleanField()
    details = serializers.SerializerMethodField(help_text="For sysadmins and coordinators only.")
    health = serializers.SerializerMethodField(
        help_text="What is wrong with it now. For sysadmins and coordinators only."
    )

    class Meta:
        model = Node
        fields = [
            *["id", "name", "gpu_model", "vram_gb", "cpus", "ram_gb", "storage_gb", "exclusive"],
            *["backend", "gpus", "enforced", "seen_at", "out_of_service_since", "details"],
            *["lending", "ssh_address", "note", "health", "unbooked_use"],
        ]

    @cached_property
    def counts(self) -> dict[Node, GpuCounts]:
        """Computed once for a whole list, whose rows share this serializer instance."""
        shown: Any = self.parent.instance if self.parent else [self.instance]
        return node_counts(Policy.current(), timezone.now(), shown)

    @cached_property
    def shapes(self) -> dict[str, serializers.BaseSerializer]:
        """Also built once: building a serializer's fields is slower than using them."""
        return {
            "gpus": CountsSerializer(),
            "details": NodeDetailsSerializer(),
            "health": FindingSerializer(many=True),
        }

    @extend_schema_field(CountsSerializer)
    def get_gpus(self, node: Node) -> Any:
        return self.shapes["gpus"].to_representation(self.counts[node])

    @extend_schema_field(NodeDetailsSerializer(allow_null=True))
    def get_details(self, node: Node) -> Any:
        is_staff = actor_of(self.context["request"]).is_staff
        return self.shapes["details"].to_representation(node) if is_staff else None

    @extend_schema_field(FindingSerializer(many=True, allow_null=True))
    def get_health(self, node: Any) -> Any:
        is_staff = actor_of(self.context["request"]).is_staff
        return self.shapes["health"].to_representation(node.open_findings) if is_staff else None


class NewNodeSerializer(serializers.ModelSerializer):
    """Cores and RAM that are left out come from the node's first report."""

    class Meta:
        model = Node
        fields = ["name", "exclusive", "cpus", "ram_gb", "storage_gb", "ssh_address", "note"]
        extra_kwargs = {
            name: {"max_value": MAX_INTEGER} for name in ("cpus", "ram_gb", "storage_gb")
        }

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        Node(**values).clean()
        return values


class ConfirmGpusSerializer(serializers.Serializer):
    uuid = serializers.CharField(
        default=None, allow_null=True, help_text="Only this GPU, which may be a retired one."
    )
    vram_gb = serializers.IntegerField(
        default=None,
        allow_null=True,
        min_value=1,
        max_value=MAX_INTEGER,
        help_text="Needed only where the driver does not report the GPUs' memory.",
    )


class RetireGpuSerializer(DecidingSerializer):
    uuid = serializers.CharField()


class ReturnGpuSerializer(ReasonSerializer):
    uuid = serializers.CharField()


class AcceptFindingSerializer(ReasonSerializer):
    code = serializers.CharField(help_text="As in the node's `health`.")
    subject = serializers.CharField(allow_blank=True, trim_whitespace=False)


class EnforcementSerializer(ReasonSerializer):
    enforced = serializers.BooleanField()


class LendingSerializer(ReasonSerializer):
    lending = serializers.BooleanField()


class UnbookedUseSerializer(ReasonSerializer):
    action = serializers.ChoiceField(Node.UnbookedAction.choices)


class NodeTokenSerializer(serializers.Serializer):
    token = serializers.CharField(help_text="It is shown only this once.")


class NodeFilter(django_filters.FilterSet):
    name = NameFilter()
    gpu_model = django_filters.CharFilter(lookup_expr="iexact", max_length=60)
    in_service = TrueOrFalseFilter("out_of_service_since", "isnull")


def nodes_for_api(person: Person) -> QuerySet[Node]:
    if not person.is_staff:
        return Node.objects.all()
    findings = Prefetch("findings", HealthFinding.objects.open(), to_attr="open_findings")
    return Node.objects.prefetch_related("gpus", findings)


class NodeViewSet(ConditionalViewSet):
    """The cluster's nodes, by name. Everyone reads them."""

    queryset = Node.objects.none()
    serializer_class = NodeSerializer
    filterset_class = NodeFilter
    lookup_value_regex = ID_PATTERN

    def get_queryset(self) -> QuerySet[Node]:
        return nodes_for_api(actor_of(self.request))

    def facts(self, row: Node) -> Facts:
        return with_gpus_to_confirm(row)

    @extend_schema(request=NewNodeSerializer)
    def create(self, request: Request) -> Response:
        """Add a node. Its worker's reports then bring its GPUs. For sysadmins."""
        require(actor_of(request).is_sysadmin)
        return detail_response(
            self, Node.objects.create(**validated_body(request, NewNodeSerializer)), 201
        )

    @extend_schema(request=None, responses=NodeTokenSerializer)
    @action(["post"], detail=True, url_path="issue-token")
    def issue_token(self, request: Request, pk: str) -> Response:
        """Make a token for its worker, in place of the last. For sysadmins."""
        token = inventory.issue_token(actor_of(request), self.get_object())
        return Response({"token": token}, headers={"Cache-Control": "no-store"})

    @service_action()
    def revoke_token(self, actor: Person, node: Node) -> None:
        """Stop taking its worker's reports. For sysadmins."""
        inventory.revoke_token(actor, node)

    @service_action(ConfirmGpusSerializer)
    def confirm_gpus(
        self, actor: Person, node: Node, uuid: str | None, vram_gb: int | None = None
    ) -> None:
        """Let the queue use its discovered GPUs. For sysadmins."""
        only = get_object_or_404(node.gpus, uuid=uuid) if uuid else None
        inventory.confirm_gpus(actor, node, only, vram_gb)

    @service_action(RetireGpuSerializer)
    def retire_gpu(
        self, actor: Person, node: Node, uuid: str, reason: str, confirmed: str = ""
    ) -> None:
        """Take one GPU away from the queue. For sysadmins, after a preview if a slot is lost."""
        inventory.retire_gpu(actor, get_object_or_404(node.gpus, uuid=uuid), reason, confirmed)

    @service_action(ReturnGpuSerializer)
    def return_gpu(self, actor: Person, node: Node, uuid: str, reason: str) -> None:
        """Give a faulty GPU new work again. For sysadmins."""
        require(actor.is_sysadmin)
        health.return_gpu(actor, get_object_or_404(node.gpus, uuid=uuid), reason)

    @service_action(AcceptFindingSerializer)
    def accept_finding(
        self, actor: Person, node: Node, code: str, subject: str, reason: str
    ) -> None:
        """Take a finding as normal, such as a port that was uncabled on purpose. For sysadmins."""
        require(actor.is_sysadmin)  # or the answer would tell which findings exist
        found = get_object_or_404(node.findings.open(), code=code, subject=subject)
        health.accept_finding(actor, found, reason)

    @service_action(EnforcementSerializer)
    def set_enforcement(self, actor: Person, node: Node, enforced: bool, reason: str) -> None:
        """Say whether processes there may be paused and stopped. For sysadmins."""
        inventory.set_enforcement(actor, node, enforced, reason)

    @service_action(LendingSerializer)
    def set_lending(self, actor: Person, node: Node, lending: bool, reason: str) -> None:
        """Lend its free GPUs with no request or review, while it is enforced. For sysadmins."""
        loans.set_lending(actor, node, lending, reason)

    @service_action(UnbookedUseSerializer)
    def set_unbooked_use(self, actor: Person, node: Node, action: str, reason: str) -> None:
        """Say whether use without a booking is only reported, or stopped too. For sysadmins."""
        inventory.set_unbooked_use(actor, node, action, reason)

    @service_action(DecidingSerializer)
    def take_out_of_service(self, actor: Person, node: Node, reason: str, confirmed: str) -> None:
        """End its running allocations, now. For sysadmins, with a reason, after a preview."""
        maintenance.take_out_of_service(actor, node, reason, confirmed)

    @service_action(ReasonSerializer)
    def return_to_service(self, actor: Person, node: Node, reason: str) -> None:
        """Let the queue use it again. For sysadmins."""
        maintenance.return_to_service(actor, node, reason)
