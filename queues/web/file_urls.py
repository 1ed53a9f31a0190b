from django.urls import path

from queues.web.views import downloads, editing, files

urlpatterns = [
    path("", files.browse, name="files"),
    path("search/", files.search, name="search_file"),
    path("first-error/", files.first_error, name="first_error"),
    path("download/", downloads.download, name="download"),
    path("image/", downloads.download, {"as_image": True}, name="image"),
    path("edit/", editing.edit, name="edit_file"),
]
