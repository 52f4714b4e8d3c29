"""The colour theme. It is a cookie, read on the server, so that no page flashes in the wrong one."""

from django.http import HttpRequest

COOKIE = "pumice_theme"
#: Each theme and its icon.
THEMES = {"system": "monitor", "light": "sun", "dark": "moon"}


def theme_of(request: HttpRequest | None) -> str:
    chosen = request.COOKIES.get(COOKIE, "") if request else ""
    return chosen if chosen in THEMES else "system"
