"""What runs where until when, and what comes next."""

from datetime import UTC, datetime

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe

from controlplane.offline.answer import NoAnswer
from controlplane.selectors.time.timetable import SeenTimetable, seen_timetable
from dashboard.forms.filters import Filters, carried_field, carried_name, search_field
from dashboard.pages import PAGE_SIZE, PageRequest, is_poll, remember, render_live
from dashboard.timetable.axis import ZOOMS, minute_text
from dashboard.timetable.bookings import coming, window_of
from dashboard.timetable.scene import COLOURINGS, TimeScene


class TimetableFilters(Filters):
    q = search_field("Find a node, domain or job")
    at = carried_name()
    by = carried_field(COLOURINGS)
    job = carried_name()
    node = carried_name()
    span = carried_field(ZOOMS)
    start = forms.DateTimeField(required=False, widget=forms.HiddenInput)
    view = carried_field(["table"])

    def clean_start(self) -> str:
        start: datetime | None = self.cleaned_data["start"]
        return minute_text(start.timestamp()) if start and start > datetime.now(UTC) else ""


@require_safe
def timetable_page(request: PageRequest) -> HttpResponse:
    actor, filters, no_answer = request.user, TimetableFilters(request.GET), ""
    try:
        table = seen_timetable(actor=actor)
    except NoAnswer as error:
        if is_poll(request):
            # The page keeps what it has, and counts this as a missed update.
            return HttpResponse(status=204)
        table, no_answer = SeenTimetable(timezone.now().timestamp(), []), str(error)
    query = {name: filters.value(name) for name in filters.fields if name != "q"}
    reservations = coming(actor)
    cookie = f"pumice_hues_{query['by']}"
    scene = TimeScene(
        actor,
        table,
        [window_of(each) for each in reservations],
        query,
        filters.value("q"),
        request.COOKIES.get(cookie, ""),
    )
    context = {"filters": filters, "scene": scene, "text": filters.value("q"), "no_answer": no_answer}
    context["reservations"] = [each for each in reservations if not scene.chart.names.isdisjoint(each.nodes)]
    if query["view"]:
        page = Paginator(scene.chart.stays, PAGE_SIZE).get_page(request.GET.get("page"))
        context |= {"page": page, "rows": scene.rows(list(page))}
    response = render_live(request, "timetable/page.html", "timetable/live.html", context)
    remember(request, response, cookie, scene.palette.remembered)
    return response
