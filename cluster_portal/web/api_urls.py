"""The URLs of the REST API, its schema, /healthz and /metrics."""

from csp.constants import NONCE
from csp.decorators import csp_update
from django.urls import URLPattern, URLResolver, include, path, re_path
from drf_spectacular.views import SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from cluster_portal.status.health import healthz
from cluster_portal.status.metrics import metrics
from core_app.api.decisions import DecisionViewSet
from core_app.api.inbox.views import InboxViewSet
from core_app.api.login.views import LoginTokenView, LoginView, LogoutView
from core_app.api.me import MeView
from core_app.api.people.views import PersonViewSet
from core_app.api.projects import ProjectViewSet
from core_app.api.schema import SchemaView
from core_app.api.views import ID_PATTERN, no_such_route
from monitoring_app.api.board import BoardView
from monitoring_app.api.readings import ReadingsView
from monitoring_app.api.report import ReportView
from monitoring_app.api.unbooked import BorrowInUseView, StopProcessView, UnbookedHoursView
from monitoring_app.api.usage import UsageView
from monitoring_app.api.warnings import WarningViewSet
from monitoring_app.node.protocol import REPORT_PATH
from requests_app.api.attachments import AttachmentView, UploadView
from requests_app.api.requests import RequestViewSet
from requests_app.api.runs.views import AllocationRunsView, CommandRunViewSet, LaunchView
from scheduler_app.api.allocations import AllocationViewSet
from scheduler_app.api.budgets import BudgetsView
from scheduler_app.api.extensions import ExtensionViewSet
from scheduler_app.api.gateway import QuotaView, TokenUseView
from scheduler_app.api.loans.views import AvailabilityView, LoansView
from scheduler_app.api.maintenance import MaintenanceViewSet
from scheduler_app.api.nodes import NodeViewSet
from scheduler_app.api.timeline.views import TimelineView

router = SimpleRouter()
router.register("requests", RequestViewSet, "request")
router.register("allocations", AllocationViewSet, "allocation")
router.register("runs", CommandRunViewSet, "run")
router.register("warnings", WarningViewSet, "warning")
router.register("extensions", ExtensionViewSet, "extension")
router.register("maintenance", MaintenanceViewSet, "maintenance")
router.register("nodes", NodeViewSet, "node")
router.register("projects", ProjectViewSet, "project")
router.register("people", PersonViewSet, "person")
router.register("inbox", InboxViewSet, "inbox")
router.register("decisions", DecisionViewSet, "decision")

v1 = [
    *router.urls,
    path("board/", BoardView.as_view(), name="board"),
    path("timeline/", TimelineView.as_view(), name="timeline"),
    path("loans/", LoansView.as_view(), name="loans"),
    path("loans/availability/", AvailabilityView.as_view(), name="loan-availability"),
    path("login/", LoginView.as_view(), name="login"),
    path("login/token/", LoginTokenView.as_view(), name="login-token"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("me/", MeView.as_view(), name="me"),
    path("reports/usage/", UsageView.as_view(), name="report-usage"),
    path("reports/unbooked/", UnbookedHoursView.as_view(), name="report-unbooked"),
    re_path(
        f"^nodes/(?P<pk>{ID_PATTERN})/stop-process/$",
        StopProcessView.as_view(),
        name="node-stop-process",
    ),
    re_path(
        f"^nodes/(?P<pk>{ID_PATTERN})/borrow-in-use/$",
        BorrowInUseView.as_view(),
        name="node-borrow-in-use",
    ),
    re_path(
        f"^projects/(?P<pk>{ID_PATTERN})/budgets/$", BudgetsView.as_view(), name="project-budgets"
    ),
    path("gateway/token-use/", TokenUseView.as_view(), name="gateway-use"),
    re_path(f"^gateway/quotas/(?P<pk>{ID_PATTERN})/$", QuotaView.as_view(), name="gateway-quota"),
    re_path(
        f"^allocations/(?P<pk>{ID_PATTERN})/readings/$",
        ReadingsView.as_view(),
        name="allocation-readings",
    ),
    re_path(
        f"^allocations/(?P<pk>{ID_PATTERN})/launch/$",
        LaunchView.as_view(),
        name="allocation-launch",
    ),
    re_path(
        f"^allocations/(?P<pk>{ID_PATTERN})/runs/$",
        AllocationRunsView.as_view(),
        name="allocation-runs",
    ),
    re_path(
        f"^requests/(?P<pk>{ID_PATTERN})/attachments/$",
        UploadView.as_view(),
        name="request-attachments",
    ),
    re_path(
        f"^requests/(?P<pk>{ID_PATTERN})/attachments/(?P<attachment>{ID_PATTERN})/$",
        AttachmentView.as_view(),
        name="request-attachment",
    ),
]

docs = SpectacularSwaggerView.as_view(url_name="api-schema", template_name="api/docs.html")

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/schema/", SchemaView.as_view(), name="api-schema"),
    path("api/docs/", csp_update({"script-src": [NONCE]})(docs), name="api-docs"),
    path(REPORT_PATH.removeprefix("/"), ReportView.as_view(), name="api-node-report"),
    path("api/v1/", include((v1, "v1"))),
    re_path("^api/v1/", no_such_route),
]
