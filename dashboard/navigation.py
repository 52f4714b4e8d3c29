"""The pages in the side bar. A new page joins by adding a line."""

from dataclasses import dataclass

from django.urls import reverse


@dataclass(frozen=True, slots=True)
class Page:
    label: str
    url_name: str
    #: A symbol in the icon sprite.
    icon: str

    def holds(self, path: str) -> bool:
        root = reverse(self.url_name)
        return path == root or (self is not PAGES[0] and path.startswith(root))


PAGES = (
    Page("Overview", "overview", "layout-dashboard"),
    Page("Queues", "queues", "list-tree"),
    Page("Jobs", "jobs", "layers"),
    Page("Nodes", "nodes", "server"),
)
