"""npm's `oidc-provider`, which `make tools` installs, on loopback."""

import json
import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

import requests

from tests.support.processes import Process, fetch
from tests.support.tools import find_tool, free_port

CLIENT_ID, CLIENT_SECRET = "pumice", "$a test secret"


@dataclass
class Provider:
    issuer: str
    people: Path

    def knows(self, subject, **claims):
        self.people.write_text(json.dumps({subject: claims}))

    def visit(self, url, subject):
        """Plays a new browser at the provider, and gives the address that it is sent back to. No subject declines."""
        with requests.Session() as browser:
            browser.trust_env = False
            while url.startswith(self.issuer):
                query = {"subject": subject} if "/interaction/" in url else {}
                response = browser.get(url, params=query, allow_redirects=False, timeout=30)
                assert response.is_redirect, response.text
                url = urljoin(url, response.headers["Location"])
        return url


@contextmanager
def running_provider(folder, callback):
    tools = Path(os.environ.get("KUBE_BIN", Path.home() / ".cache/pumice/tools/bin")).parent
    port, people, script = free_port(), folder / "people.json", Path(__file__).with_name("oidc_provider.mjs")
    command = [find_tool("node"), script, tools / "node_modules", port, callback, people]
    with Process(command, folder / "provider.log") as process:
        process.until(lambda: fetch(port, "/.well-known/openid-configuration")[0] == 200)
        yield Provider(f"http://127.0.0.1:{port}", people)
