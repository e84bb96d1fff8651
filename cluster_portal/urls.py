from django.contrib import admin
from django.urls import include, path
from django.views.generic import View

urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("cluster_portal.api_urls")),
    path("accounts/login/", View.as_view(), name="login"),
    path("allocations/<int:pk>/", View.as_view(), name="allocation"),
    path("requests/<int:pk>/", View.as_view(), name="request"),
    path("requests/<int:pk>/files/<int:file>/", View.as_view(), name="attachment"),
]
