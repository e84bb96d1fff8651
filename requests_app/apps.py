from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class RequestsConfig(AppConfig):
    name = "requests_app"
    verbose_name = _("Requests")

    def ready(self) -> None:
        from core_app.queries.departures import LIVE_ROW_SOURCES
        from scheduler_app.models import Allocation

        from . import facts  # noqa: F401
        from .engine import mail_threads  # noqa: F401
        from .models import WITH_SYSADMINS, GpuRequest, RequestState

        undecided = [RequestState.AWAITING_PI, *WITH_SYSADMINS]
        LIVE_ROW_SOURCES[:] = [
            Allocation.objects.live,
            lambda: GpuRequest.objects.filter(state__in=undecided),
        ]
