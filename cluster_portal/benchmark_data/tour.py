"""Lists every page of a filled database, and who opens it, for a benchmark and a test."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from core_app.models import Project
from requests_app.models import GpuRequest, RequestState
from scheduler_app.models import Allocation, Gpu, State

# Routes that the tour does not visit.
SKIPPED_ROUTES = {"oidc_begin", "oidc_callback", "api-schema", "admin:autocomplete", "admin:jsi18n"}
# Routes that the tour visits, but which show no page. Every other one must answer 200.
OTHER_STATUSES = {
    # These redirect to another page.
    "admin:core_policy_changelist": 302,
    "admin:monitoring_app_idlewarning_change": 302,
    "admin:restored": 302,
    "admin:scheduler_app_allocation_change": 302,
    # These need a node's token, a gateway's token or a calendar's key.
    "api-node-report": 401,
    "v1:gateway-use": 401,
    "calendar_feed": 404,
    # The admin cannot add these rows.
    "admin:core_apitoken_add": 403,
    "admin:core_decision_add": 403,
    "admin:core_identity_add": 403,
    "admin:core_mail_add": 403,
    "admin:core_policy_add": 403,
    "admin:monitoring_app_idlewarning_add": 403,
    "admin:requests_app_gpurequest_add": 403,
    "admin:scheduler_app_extension_add": 403,
    "admin:scheduler_app_healthfinding_add": 403,
    # These accept only POST.
    "admin:logout": 405,
    "admin:test_mail": 405,
    "logout": 405,
    "mark_read": 405,
    "set_language": 405,
    "v1:allocation-enter-running": 405,
    "v1:inbox-mark-all-read": 405,
    "v1:loans": 405,
    "v1:login": 405,
    "v1:login-token": 405,
    "v1:logout": 405,
}
FOR_STAFF = ("/admin/", "/api/v1/people/")
SEARCHABLE_ROUTES = [
    "requests",
    "allocations",
    "admin:requests_app_gpurequest_changelist",
    "admin:scheduler_app_allocation_changelist",
    "admin:core_decision_changelist",
    "admin:core_mail_changelist",
]


class Visit(NamedTuple):
    name: str
    login: str
    address: str

    @property
    def expected_status(self) -> int:
        return OTHER_STATUSES.get(self.name, 200)

    @property
    def headers(self) -> dict[str, str]:
        token = {"Authorization": f"Bearer {settings.METRICS_TOKEN}"}
        return token if self.name == "metrics" else {}


def tour() -> list[Visit]:
    return [
        Visit(name, login, address)
        for name, address in [
            *_routes_without_arguments(),
            *_detail_pages(),
            *_pages_with_query_strings(),
        ]
        for login in (["sysadmin"] if address.startswith(FOR_STAFF) else ["pi", "sysadmin"])
    ]


def _routes_without_arguments(
    resolver: Any = None, namespace: str = ""
) -> Iterator[tuple[str, str]]:
    """Every route that takes no argument. A new route is found automatically."""
    for pattern in (resolver or get_resolver()).url_patterns:
        if pattern.pattern.regex.groups:
            continue
        if isinstance(pattern, URLResolver):
            yield from _routes_without_arguments(
                pattern, f"{pattern.namespace}:" if pattern.namespace else namespace
            )
        elif pattern.name and (route := namespace + pattern.name) not in SKIPPED_ROUTES:
            yield route, reverse(route)


def _detail_pages() -> Iterator[tuple[str, str]]:
    project = Project.objects.get(pi__username="pi")
    yield "project", reverse("project", args=[project.pk])
    yield "v1:project-detail", reverse("v1:project-detail", args=[project.pk])
    for state in (State.ACTIVE, State.QUEUED, State.ENDED):
        pk = Allocation.objects.filter(project=project, state=state).latest("pk").pk
        for route in ("allocation", "v1:allocation-detail"):
            yield f"{route}, {state}", reverse(route, args=[pk])
    for stage in (RequestState.SUBMITTED, RequestState.APPROVED):
        pk = GpuRequest.objects.filter(project=project, state=stage).latest("pk").pk
        for route in ("request", "v1:request-detail", "admin:requests_app_gpurequest_change"):
            yield f"{route}, {stage}", reverse(route, args=[pk])
    node = Gpu.objects.earliest("pk").node_id
    yield "v1:node-detail", reverse("v1:node-detail", args=[node])
    for model in set(filter(admin.site.is_registered, apps.get_models())) - {GpuRequest}:
        route = f"admin:{model._meta.app_label}_{model._meta.model_name}_change"
        if row := model._default_manager.order_by("pk").first():
            yield route, reverse(route, args=[row.pk])


def _pages_with_query_strings() -> Iterator[tuple[str, str]]:
    queries = [
        *((route, f"q={word}") for route in SEARCHABLE_ROUTES for word in ("llama", "absent")),
        *((f"v1:{kind}-list", "search=llama") for kind in ("request", "allocation", "decision")),
        ("requests", "state=submitted"),
        ("allocations", "state=ended&page=2"),
        ("admin:index", "part=checklist"),
        ("timeline", "span=day"),
        ("timeline", f"span=month&day={timezone.localdate().replace(day=1)}"),
        ("admin:scheduler_app_allocation_add", "queued"),
    ]
    for route, query in queries:
        yield f"{route}?{query}", f"{reverse(route)}?{query}"
