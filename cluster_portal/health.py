"""/healthz, for load balancers and monitors. It needs no login and names nothing."""

import logging

from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from cluster_portal.core.models import Pulse

logger = logging.getLogger(__name__)


@require_safe
@never_cache
def healthz(_request: HttpRequest) -> JsonResponse:
    """A late sweep is shown and does not fail it: restarting the web server would not help."""
    try:
        swept_at = Pulse.last(Pulse.SWEEP)
    except Error as error:
        logger.warning("The database does not answer: %s", error)
        return JsonResponse({"status": "unavailable", "swept_at": None}, status=503)
    return JsonResponse({"status": "ok", "swept_at": swept_at})
