"""The pages that there are, and each as its reader sees it."""

from functools import cached_property

from bs4 import BeautifulSoup
from django.urls import URLResolver, get_resolver


class Page:
    def __init__(self, response):
        self.response = response

    @cached_property
    def html(self):
        return BeautifulSoup(self.response.content, "html.parser")

    def all(self, selector):
        return [" ".join(element.get_text().split()) for element in self.html.select(selector)]

    def text(self, selector="main"):
        (found,) = self.all(selector)
        return found

    def attributes(self, selector, name):
        return [element[name] for element in self.html.select(selector)]

    def link(self, selector):
        (href,) = self.attributes(selector, "href")
        return self.response.request["PATH_INFO"] + href if href.startswith("?") else href

    def column(self, heading, table="#job-table"):
        at = self.all(f"{table} thead tr > *").index(heading) + 1
        return self.all(f"{table} tbody tr > :nth-child({at})")


def every_route(patterns=None, prefix="/", space=""):
    for one in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + str(one.pattern)
        if isinstance(one, URLResolver):
            yield from every_route(
                one.url_patterns, path, f"{one.namespace}:" if one.namespace else space
            )
        else:
            yield f"{space}{one.name}", path
