from django import template

from launcher.views import check_report

register = template.Library()
register.simple_tag(check_report.of, name="check_report")
