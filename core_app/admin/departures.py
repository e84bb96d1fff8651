"""Saves a person or a project with its memberships, after a preview if work is left unattended."""

from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from core_app.engine.decision_log import log_decision
from core_app.errors import NeedsConfirmation
from core_app.models import Act
from core_app.services.administration import editing
from core_app.services.projects import record_removal


class ConfirmDeparturesMixin(admin.ModelAdmin):
    def changeform_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except NeedsConfirmation as preview:
            sent = [(name, value) for name, values in request.POST.lists() for value in values]
            page = self.admin_site.each_context(request) | {"opts": self.opts, "sent": sent}
            page |= {"title": _("Before you save"), "preview": preview}
            return render(request, "admin/preview.html", page)

    def save_model(self, request: Any, obj: Model, form: Any, change: bool) -> None:
        """`save_related` saves it, so that one preview covers the row and its memberships."""

    def save_related(self, request: Any, form: Any, formsets: Any, change: bool) -> None:
        (memberships,) = formsets
        with editing(request.user, form.instance, request.POST.get("confirmed", "")):
            super().save_model(request, form.instance, form, change)
            for form_of_row in memberships.deleted_forms:
                if form_of_row.instance.pk:
                    record_removal(request.user, form_of_row.instance)
            super().save_related(request, form, formsets, change)
            changed = [membership for membership, _fields in memberships.changed_objects]
            for membership in [*memberships.new_objects, *changed]:
                log_decision(request.user, Act.MEMBER_SET, membership)
