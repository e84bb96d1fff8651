"""A person's own pages: inbox, account and password."""

from typing import cast

from django.contrib import messages
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.messages.views import SuccessMessageMixin
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from cluster_portal.core.actions import PersonRequest
from cluster_portal.core.acts import require
from cluster_portal.core.models import ApiToken, Person
from cluster_portal.core.signin import browsers


@login_required
def inbox(request: PersonRequest) -> HttpResponse:
    require(not request.user.is_visitor)
    page = Paginator(request.user.mails.all(), 30).get_page(request.GET.get("page"))
    return render(request, "account/inbox.html", {"page": page})


@require_POST
@login_required
def mark_read(request: PersonRequest) -> HttpResponse:
    request.user.mails.filter(read_at=None).update(read_at=timezone.now())
    return redirect("inbox")


@never_cache
@login_required
def account(request: PersonRequest) -> HttpResponse:
    token = ApiToken.issue(request.user) if request.method == "POST" else None
    return render(request, "account/account.html", {"token": token})


@require_POST
@login_required
def revoke_token(request: PersonRequest, pk: int) -> HttpResponse:
    get_object_or_404(request.user.api_tokens, pk=pk).delete()
    messages.success(request, _("The token no longer works."))
    return redirect("account")


class ChangePassword(SuccessMessageMixin, auth.PasswordChangeView):
    template_name = "account/password.html"
    success_url = reverse_lazy("account")
    success_message = gettext_lazy("Your password was changed.")

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        response = super().form_valid(form)
        browsers.remember(response, cast(Person, form.user))
        return response
