"""What the search box finds: a few suggestions while it is typed in, and a page once it is sent."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django.views.decorators.http import require_safe

from dashboard.forms.filters import Filters, search_field
from dashboard.pages import PageRequest, render_page
from dashboard.search import search

_SUGGESTED, _LISTED = 4, 20


class SearchForm(Filters):
    q = search_field("Search")


@require_safe
def search_page(request: PageRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    text = form.value("q")
    kinds = search(request.user, text, most=_SUGGESTED if request.htmx else _LISTED) if text else []
    context = {"sought": text, "kinds": kinds, "refusals": form.errors.get("q")}
    hits = [hit for kind in kinds for hit in kind.hits]
    if request.htmx:
        response = render(request, "search/hits.html", context)
    elif len(hits) == 1:
        response = redirect(hits[0].url)
    else:
        response = render_page(request, "search/page.html", context)
    patch_vary_headers(response, ["HX-Request"])
    add_never_cache_headers(response)
    return response
