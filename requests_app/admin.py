from django.contrib import admin

from scheduler_app.models import Extension, Node

from .models import GpuRequest

admin.site.register([GpuRequest, Extension, Node])
