from typing import Any

from django import forms
from django.contrib import admin
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from simple_history.admin import SimpleHistoryAdmin

from cluster_portal.core.fields import SpanField
from cluster_portal.core.models import Policy

# Each section runs from its first field to the next section's, so a new setting is never left out.
SECTIONS = {
    "max_hours": _("Requests and priorities"),
    "remind_after_days": _("Review"),
    "work_opens": _("Queue"),
    "first_reminder": _("Time limit, extension and stopping"),
    "maintenance_notice": _("Maintenance"),
    "idle_action": _("Underutilization"),
    "fresh_for": _("Readings"),
}


@admin.register(Policy)
class PolicyAdmin(SimpleHistoryAdmin):
    formfield_overrides = {
        models.DurationField: {"form_class": SpanField},
        models.TimeField: {"widget": forms.TimeInput({"type": "time"}, format="%H:%M")},
        models.TextField: {"widget": forms.Textarea({"rows": 3})},
    }
    save_on_top = True

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        sections: list[Any] = []
        for field in Policy._meta.fields:
            if field.name in SECTIONS:
                sections.append((SECTIONS[field.name], {"fields": [], "classes": ["settings"]}))
            if sections:
                sections[-1][1]["fields"].append(field.name)
        return sections

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:core_policy_change", Policy.current().pk)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
