from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

APP_ORDER = ["requests_app", "scheduler_app", "monitoring_app", "core"]


class PortalAdminSite(admin.AdminSite):
    site_title = site_header = _("GPU portal")
    index_title = _("Administration")
    index_template = "admin/home.html"

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        return sorted(apps, key=lambda app: [*APP_ORDER, app["app_label"]].index(app["app_label"]))

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        """Reject a URL with a NUL. Django would pass it to PostgreSQL, which raises an error."""

        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if "%00" in request.get_full_path():
                raise BadRequest("The address has a NUL")
            return view(request, *args, **kwargs)

        return super().admin_view(checked, cacheable)

    def get_urls(self) -> list[Any]:
        from cluster_portal.directory.views import directory_action, directory_page
        from cluster_portal.imports.views import import_page, template_file
        from scheduler_app.admin.restore import confirm_restore_view

        view = self.admin_view(require_POST(send_test_mail))
        template = self.admin_view(template_file)
        return [
            path("import/<slug:slug>/", self.admin_view(import_page), name="import"),
            path("import/<slug:slug>/template.<sheet:kind>", template, name="import_template"),
            path("directory/", self.admin_view(directory_page), name="directory"),
            path(
                "directory/<slug:slug>/", self.admin_view(directory_action), name="directory_action"
            ),
            path("test-mail/", view, name="test_mail"),
            path("restored/", self.admin_view(confirm_restore_view), name="restored"),
            path("status/", self.admin_view(self.status), name="status"),
            *super().get_urls(),
        ]

    def status(self, request: HttpRequest) -> HttpResponse:
        from cluster_portal.status.checks import run_checks

        context = {"title": _("System status"), "findings": run_checks()}
        return render(request, "admin/status.html", self.each_context(request) | context)

    def index(self, request: Any, extra_context: Any = None) -> Any:
        # The site is built while the apps load, before their models can be imported.
        from cluster_portal.status.attention import needs_attention
        from cluster_portal.status.checklist import setup_steps
        from core_app.models import Policy
        from core_app.preconditions import require

        if request.GET.get("part") == "checklist":
            require(request.user.is_sysadmin)
            return render(request, "admin/checklist.html", setup_steps())
        return super().index(request, needs_attention(Policy.current(), timezone.now()))


def send_test_mail(request: Any) -> HttpResponse:
    from core_app.engine import outbox
    from core_app.preconditions import require

    require(request.user.is_sysadmin)
    if request.user.email:
        outbox.send("test", [request.user], reverse("admin:index"))
        messages.success(request, _("The test message is queued. Its result appears here."))
    else:
        messages.error(request, _("Give your own account an email address first."))
    return redirect("admin:index")
