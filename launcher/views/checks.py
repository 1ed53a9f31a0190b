from django.http import Http404, HttpRequest, HttpResponse


def check_detail(request: HttpRequest, pk: int) -> HttpResponse:
    raise Http404
