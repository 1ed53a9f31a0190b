from django.urls import path

from launcher import views

urlpatterns = [
    path("benchmarks/<slug:name>/", views.new_run, name="new_run"),
    path("runs/", views.run_list, name="runs"),
    path("runs/<int:pk>/", views.run_detail, name="run"),
    path("runs/<int:pk>/cancel/", views.cancel_run, name="cancel_run"),
]
