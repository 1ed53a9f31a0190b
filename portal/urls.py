from django.urls import include, path

from portal import login

urlpatterns = [
    path("login/", login.log_in, name="login"),
    path("", include("launcher.urls")),
    path("", include("queues.urls")),
]
