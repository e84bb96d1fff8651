from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "cluster_portal"
    default = False
