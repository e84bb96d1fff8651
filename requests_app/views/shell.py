"""The two shell lines for a job script: wait for the start, and release at the end.

Each line has a signed key that allows one action, on one allocation, as one person. It must not
have an API token, because other users of a node can read command lines.
"""

import re
from contextlib import suppress
from shlex import quote

from django.conf import settings
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone, translation
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_POST

from core_app.models import Person, Policy
from core_app.utils.formats import format_datetime
from monitoring_app.node.protocol import ALLOCATION_VARIABLE, CONTAINER_LABEL, SERIAL_LABEL
from scheduler_app.models import Allocation, Gpu, Node
from scheduler_app.queries.cuda_devices import cuda_devices, gpus_on_host
from scheduler_app.services.allocations import release_allocation

KEY = re.compile(r"([0-9]{1,9})-([0-9]{1,9}):.*")

# In plain sh, and with its own loop, since curl 7.61 retries no 429. It runs nothing that it is
# sent. An answer is `words|devices uuids|status`, and curl's exit status follows if curl failed.
WAIT = [
    # Empty these first, so that a script that ignores a failure sees no GPU rather than all of
    # them.
    "export CUDA_VISIBLE_DEVICES= CUDA_DEVICE_ORDER=PCI_BUS_ID GPU_UUIDS= {variable}= &&",
    "GPU_UUIDS=$(o=; while :; do",
    """r=$(curl -sSm 30 -w '|%{{http_code}}' {url}"$(hostname)" 2>&1) || r="$r|$?";""",
    """case $r in (*'</'*) r="HTTP ${{r##*|}}";; esac;""",  # a proxy's page: keep waiting
    """[ "$r" = "$o" ] || echo "${{r%%|*}}" >&2; o=$r;""",
    # Retrying cannot fix an untrusted certificate (60) or a missing curl (127).
    "case ${{r##*|}} in (200) break;; (404|409|410|60|127) exit 1;; esac;",
    """sleep 10; done; r=${{r#*|}}; echo "${{r%|*}}") &&""",
    "CUDA_VISIBLE_DEVICES=${{GPU_UUIDS% *}} GPU_UUIDS=${{GPU_UUIDS#* }} {variable}={number}",
]


def wait_line(allocation: Allocation, person: Person) -> str:
    url = quote(_url("shell_gpus", allocation, person) + "?v=2&host=")
    return " ".join(WAIT).format(url=url, variable=ALLOCATION_VARIABLE, number=allocation.pk)


def release_line(allocation: Allocation, person: Person) -> str:
    return f"&& curl -fsS --retry 5 -X POST {quote(_url('shell_release', allocation, person))}"


def docker_flags(allocation: Allocation) -> str:
    labels = f"--label {CONTAINER_LABEL}={allocation.pk}"
    labels += f" --label {SERIAL_LABEL}={allocation.serial}"
    # The wait line of 0.2.0 sets no GPU_UUIDS.
    gpus = r'"\"device=${GPU_UUIDS:-$CUDA_VISIBLE_DEVICES}\""'
    # Without --init, a program that is the container's first process ignores SIGTERM.
    return f"docker run --init {labels} --gpus {gpus}"


def _signers(route: str, allocation: Allocation) -> list[signing.Signer]:
    """A restored portal reuses allocation numbers, so a key is also tied to the serial.

    The keys of 0.2.0 had no serial. They work only for allocations made before the upgrade.
    """
    salts = [f"{route}:{allocation.serial}", *([] if allocation.random_serial else [route])]
    return [signing.Signer(salt=salt) for salt in salts]


def _url(route: str, allocation: Allocation, person: Person) -> str:
    key = _signers(route, allocation)[0].sign(f"{allocation.pk}-{person.pk}")
    return settings.PORTAL_URL + reverse(route, args=[key])


def _verify_key(route: str, key: str) -> tuple[Allocation, Person]:
    if ids := KEY.fullmatch(key):
        allocation = get_object_or_404(Allocation, pk=ids[1])
        for signer in _signers(route, allocation):
            with suppress(signing.BadSignature):
                signer.unsign(key)
                person = get_object_or_404(Person, pk=ids[2])
                if allocation.project.has_member(person):
                    return allocation, person
    raise Http404


def _text(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(text, content_type="text/plain; charset=utf-8", status=status)


@never_cache
@require_GET
def gpus(request: HttpRequest, key: str) -> HttpResponse:
    host = request.GET.get("host", "")
    if request.GET.get("v") != "2":
        return _answer_as_0_2_0(_verify_key("shell_gpus", key)[0], host)
    try:
        allocation, person = _verify_key("shell_gpus", key)
    except Http404:
        why = _("This line no longer works: you have left the project, or it was copied wrong.")
        return _text(f"{why} " + _("Copy it again from the allocation's page."), 404)
    with translation.override(person.language):
        words, status = _answer(allocation, host)
        return _text(f"{allocation.code}: {words}", status)


def _answer(allocation: Allocation, host: str) -> tuple[str, int]:
    """The text is printed on a terminal, so it must contain nothing that a person typed."""
    if allocation.is_waiting:
        if allocation.starts_at is None:
            return _("Waiting. It has no slot yet."), 429
        if allocation.starts_at <= timezone.now():
            return _("Waiting for its GPUs to be free."), 429
        return _("Waiting. Its planned start is %s.") % format_datetime(allocation.starts_at), 429
    if not allocation.is_running:
        return _("It has ended, so it has no GPUs."), 410
    here = _gpus_on(allocation, host)
    if not here:
        return _("It has started on %s, and not on this node.") % allocation.node_names, 409
    words = _("Its GPUs are yours until %s.") % format_datetime(allocation.ends_at)
    devices = cuda_devices(here, host, Policy.current(), timezone.now())
    return f"{words} {devices.note}".rstrip() + f"|{devices.visible} {devices.uuids}", 200


def _answer_as_0_2_0(allocation: Allocation, host: str) -> HttpResponse:
    if allocation.is_waiting:
        response = _text(f"{allocation.state}\n", 429)  # `curl --retry` retries this status
        response["Retry-After"] = max(Policy.current().minute_seconds // 6, 1)
        return response
    if not allocation.is_running:
        return _text(f"{allocation.state}\n", 410)
    if here := _gpus_on(allocation, host):
        return _text(",".join(gpu.uuid for gpu in here) + "\n")
    return _text(f"{allocation.node_names}\n", 409)


def _gpus_on(allocation: Allocation, host: str) -> list[Gpu]:
    """The allocation's GPUs on this host, or all of them if the host is unknown."""
    if host and Node.objects.filter(hostname=host).exists():
        return gpus_on_host(allocation, host)
    return list(allocation.bound_gpus())


@csrf_exempt
@require_POST
def release(_request: HttpRequest, key: str) -> HttpResponse:
    allocation, person = _verify_key("shell_release", key)
    release_allocation(person, allocation)
    allocation.refresh_from_db()
    return _text(f"{allocation.code} {allocation.state}\n")
