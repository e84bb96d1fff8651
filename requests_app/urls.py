from django.urls import path

from .views import allocations, exports, feed, home, requests, shell

urlpatterns = [
    path("", home.home, name="home"),
    path("calendar.ics", feed.calendar_feed, name="calendar_feed"),
    path("requests/", requests.request_list, name="requests"),
    path("requests.<sheet:kind>", exports.requests_file, name="requests_file"),
    path("allocations.<sheet:kind>", exports.allocations_file, name="allocations_file"),
    path("requests/new/", requests.request_form, name="request_new"),
    path("requests/<int:pk>/", requests.request_page, name="request"),
    path("requests/<int:pk>/edit/", requests.request_form, name="request_edit"),
    path("requests/<int:pk>/print/", requests.request_print, name="request_print"),
    path("requests/<int:pk>/meeting.ics", requests.meeting_file, name="meeting_file"),
    path("requests/<int:pk>/files/<int:file>/", requests.attachment, name="attachment"),
    path(
        "requests/<int:pk>/files/<int:file>/remove/",
        requests.attachment_remove,
        name="attachment_remove",
    ),
    path("requests/<int:pk>/<slug:slug>/", requests.request_action, name="request_action"),
    path("allocations/", allocations.allocation_list, name="allocations"),
    path("allocations/<int:pk>/", allocations.allocation_page, name="allocation"),
    path(
        "allocations/<int:pk>/<slug:slug>/", allocations.allocation_action, name="allocation_action"
    ),
    path("shell/<str:key>/gpus", shell.gpus, name="shell_gpus"),
    path("shell/<str:key>/release", shell.release, name="shell_release"),
]
