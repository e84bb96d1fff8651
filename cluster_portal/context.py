"""What every page shows, whatever its view."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

from scheduler_app.models import MaintenanceWindow


def every_page(request: HttpRequest) -> dict[str, Any]:
    context = {
        "demo": settings.DEMO,
        "mail_server": settings.MAIL_SERVER,
        "time_zone": settings.TIME_ZONE,
    }
    person = getattr(request, "user", None)
    if person is None or not person.is_authenticated:
        return context
    return context | {
        "banners": MaintenanceWindow.objects.ahead(timezone.now()).prefetch_related("nodes")[:3],
        "unread": person.mails.filter(read_at=None).count,
    }
