from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class CoreConfig(AppConfig):
    name = "cluster_portal.core"
    verbose_name = _("People and policy")
