"""The two lines that a job script runs: wait for the start, and release at the end.

Each carries a signed key that does that one thing, to one allocation, as one person. Other users
of a node can read a command line, so an API token has no place in one.
"""

from shlex import quote

from django.conf import settings
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_POST

from cluster_portal.core.models import Person, Policy
from scheduler_app.allocations import release_allocation
from scheduler_app.models import Allocation, Node


def wait_line(allocation: Allocation, person: Person) -> str:
    # Emptied first, so that a script that ignores a failure sees no GPU rather than all of them.
    url = quote(_url("shell_gpus", allocation, person) + "?host=") + '"$(hostname)"'
    curl = f"curl -fs --retry 999999 --retry-delay 10 --retry-connrefused {url}"
    return f"export CUDA_VISIBLE_DEVICES= && CUDA_VISIBLE_DEVICES=$({curl})"


def release_line(allocation: Allocation, person: Person) -> str:
    return f"&& curl -fsS --retry 5 -X POST {quote(_url('shell_release', allocation, person))}"


def docker_flags(allocation: Allocation) -> str:
    # Without --init, a program that is the container's first process ignores SIGTERM.
    gpus = r'"\"device=$CUDA_VISIBLE_DEVICES\""'
    return f"docker run --init --label cluster-portal.allocation={allocation.pk} --gpus {gpus}"


def _url(route: str, allocation: Allocation, person: Person) -> str:
    key = signing.Signer(salt=route).sign(f"{allocation.pk}-{person.pk}")
    return settings.PORTAL_URL + reverse(route, args=[key])


def _open(route: str, key: str) -> tuple[Allocation, Person]:
    try:
        allocation_pk, person_pk = signing.Signer(salt=route).unsign(key).split("-")
    except signing.BadSignature:
        raise Http404 from None
    allocation = get_object_or_404(Allocation, pk=allocation_pk)
    person = get_object_or_404(Person, pk=person_pk)
    if not allocation.project.has_member(person):
        raise Http404
    return allocation, person


def _text(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{text}\n", content_type="text/plain", status=status)


@never_cache
@require_GET
def gpus(request: HttpRequest, key: str) -> HttpResponse:
    allocation, _person = _open("shell_gpus", key)
    if allocation.is_waiting:
        response = _text(allocation.state, status=429)  # one of the few that `curl --retry` retries
        response["Retry-After"] = max(Policy.current().minute_seconds // 6, 1)
        return response
    if not allocation.is_running:
        return _text(allocation.state, status=410)
    bound = allocation.bound_gpus()
    host = request.GET.get("host", "")
    if host and Node.objects.filter(hostname=host).exists():
        bound = bound.filter(node__hostname=host)
    if not bound:
        return _text(allocation.node_names, status=409)
    return _text(",".join(gpu.uuid for gpu in bound))


@csrf_exempt
@require_POST
def release(_request: HttpRequest, key: str) -> HttpResponse:
    allocation, person = _open("shell_release", key)
    release_allocation(person, allocation)
    allocation.refresh_from_db()
    return _text(f"{allocation.code} {allocation.state}")
