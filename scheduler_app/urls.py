from django.urls import path

from .views import borrowing, cluster

urlpatterns = [
    path("borrow/", borrowing.borrow_page, name="borrow"),
    path("timeline/", cluster.timeline, name="timeline"),
    path("rules/", cluster.rules, name="rules"),
]
