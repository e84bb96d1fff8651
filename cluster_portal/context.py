"""What every page shows, whatever its view."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

from scheduler_app.models import MaintenanceWindow


def every_page(request: HttpRequest) -> dict[str, Any]:
    person = getattr(request, "user", None)
    if person is None or not person.is_authenticated:
        return {"demo": settings.DEMO}
    return {
        "demo": settings.DEMO,
        "banners": MaintenanceWindow.objects.ahead(timezone.now()).prefetch_related("nodes"),
        "unread": person.mails.filter(read_at=None).count,
        "time_zone": settings.TIME_ZONE,
    }
