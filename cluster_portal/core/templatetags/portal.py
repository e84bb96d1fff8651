from django import template

from cluster_portal.core import formats

register = template.Library()
for format_ in (formats.when, formats.brief, formats.length, formats.one_line, formats.percent):
    register.filter(format_.__name__, format_)
