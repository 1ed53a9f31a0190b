from django.urls import include, path

import portal.celery  # noqa: F401 (The tasks that views send need the broker's settings.)
from portal import admin
from portal.api import root as api
from portal.logins import oidc, view_as, views
from portal.metrics.views import metrics
from portal.reports import held_idle, people, waiting
from portal.reports import views as reports
from portal.views import profile
from portal.views.notifications import notifications

urlpatterns = [
    path("login/", views.log_in, name="login"),
    path("login/<slug:provider_id>/", oidc.start, name="openid_connect_login"),
    path("login/<slug:provider_id>/callback/", oidc.callback, name="openid_connect_callback"),
    path("logout/", views.log_out, name="logout"),
    path("profile/", profile.profile, name="profile"),
    path("profile/password/", profile.password, name="password"),
    path("profile/keys/<name>/", profile.make_key, name="make_key"),
    path("profile/tokens/", profile.tokens, name="tokens"),
    path("profile/notifications/", notifications, name="notifications"),
    path("api/v1/", api.routes),
    path("metrics", metrics, name="metrics"),
    path("admin/", reports.usage, name="use"),
    path("admin/today/", reports.what_needs_a_hand, name="today"),
    path("admin/use.csv", reports.usage_csv, name="use_csv"),
    path("admin/capacity/", reports.capacity_report, name="capacity"),
    path("admin/capacity.csv", reports.capacity_csv, name="capacity_csv"),
    path("admin/outages/", reports.node_outages, name="outages"),
    path("admin/idle/", waiting.idle_gpus, name="idle"),
    path("admin/idle/<name>/<int:job_id>/message/", held_idle.message_owner, name="message_owner"),
    path("admin/stuck/", waiting.stuck_jobs, name="stuck"),
    path("admin/collectors/", reports.collector_health, name="health"),
    path("admin/audit/", reports.audit_log, name="audit"),
    path("admin/people/", people.people_list, name="people"),
    path("admin/people/<int:pk>/unlock/", people.unlock, name="unlock"),
    path("admin/tokens/", people.tokens, name="all_tokens"),
    path("admin/people/<int:pk>/view-as/", view_as.start, name="view_as"),
    path("admin/stop-viewing/", view_as.stop, name="stop_viewing"),
    path("admin/manage/", admin.site.urls),
    path("", include("launcher.urls")),
    path("", include("queues.urls")),
]
