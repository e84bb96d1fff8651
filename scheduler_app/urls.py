from django.urls import path

from .views import cluster, shell

urlpatterns = [
    path("cluster/", cluster.board, name="board"),
    path("timeline/", cluster.timeline, name="timeline"),
    path("rules/", cluster.rules, name="rules"),
    path("shell/<str:key>/gpus", shell.gpus, name="shell_gpus"),
    path("shell/<str:key>/release", shell.release, name="shell_release"),
]
