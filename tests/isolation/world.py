"""Two tenants on one cluster, and a way to ask something of it and have everything put back."""

import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from http.cookies import SimpleCookie

from django.contrib.messages import get_messages
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from controlplane.cluster.cache import Cache
from controlplane.cluster.connection import use_cluster
from controlplane.db.accounts.models import Role, Scope, User
from controlplane.runtime.health import Health
from controlplane.sandbox import Sandbox
from controlplane.services.credentials import issue_token
from controlplane.tasks.publishing.mirror import MirrorWriter
from scheduler.manifests.kinds import HYPER_NODE, NAMESPACE, NODE
from scheduler.manifests.names import GPU
from tests.isolation import estate, snapshots
from tests.support.commanded import controllers_on
from tests.support.explained import publish_snapshot
from tests.support.waiting import eventually

#: It is in every name of the victim's, and nowhere else.
MARK = "zebra"
_NEIGHBOUR, _MADE_UP = "heron", "ghost"
_MARKED = re.compile(rf"(?:{MARK}|{_MADE_UP})([\w-]*)")
_CONFIRMATION = re.compile(r'\?confirm=(\w+)|name="confirm"[^>]* value="(\w+)"')


@dataclass
class Answer:
    request: str
    status: int
    location: str
    #: The body, the headers, and the messages for the next page, in lower case.
    text: str
    #: The names that the request itself held.
    sent: set[str]
    #: What was stored. Both are empty if nothing was written.
    before: dict
    after: dict

    def __str__(self):
        return f"{self.request} answered {self.status}"

    @property
    def changes(self):
        return snapshots.differences(self.before, self.after)

    @property
    def victims_changes(self):
        """One of the neighbour's own things may have named the victim all along, and is still the neighbour's."""
        before, after = (snapshots.marked(each, MARK) for each in (self.before, self.after))
        for key in before.keys() & snapshots.marked(self.before, _NEIGHBOUR).keys():
            del before[key]
            after.pop(key, None)
        return snapshots.differences(before, after)

    @property
    def leaks(self):
        """The victim's names in it, with the text around each, other than those that it only repeats."""
        found = (each for each in _MARKED.finditer(self.text) if each[0].startswith(MARK) and each[0] not in self.sent)
        return [self.text[max(0, each.start() - 40) : each.end() + 20] for each in found][:5]

    @property
    def outline(self):
        """What must be the same whether a name is the victim's or made up."""
        return self.status, self.complaint and _MARKED.sub(r"\1", self.complaint), _MARKED.findall(self.text)

    @property
    def complaint(self):
        found = re.findall(r'"detail":\s*"(.*?)",|errorlist[^>]*>\s*<li>(.*?)</li>|^message: (.*)', self.text, re.M)
        return re.sub(r"\d+", "0", " ".join(map("".join, found)))


class World:
    """`victim`, `neighbour` and `nobody` give the names that fill a probe. Those of `nobody` are made up."""

    def __init__(self, folder):
        self._saved, self._live = folder / "saved", folder / "live"
        self._client = Client(raise_request_exception=False)
        self.cluster = Sandbox(self._saved)
        use_cluster(self.cluster)
        self._populate()
        self._sign_in()
        self._stored = snapshots.take(self.cluster)
        self._restore_cluster()

    def close(self):
        use_cluster(None)
        self.cluster.close()

    def ask(self, who, probe, names):
        """Pages get a browser's session and a form; the API gets a token and JSON."""
        path, body = probe.filled(names)
        with self.restoring() as changes:
            response = self._send(who, probe.method, path, body)
            content = b"".join(response) if response.streaming else response.content
            notes = [f"message: {each}" for each in get_messages(response.wsgi_request)]
            before, after = changes()
        return Answer(
            request=f"{probe.method} {path} {body or ''} as {who}",
            status=response.status_code,
            location=response.get("Location", ""),
            text="\n".join([content.decode(), str(response.headers), *notes]).lower(),
            sent={each[0] for each in _MARKED.finditer(f"{path} {body}")},
            before=before,
            after=after,
        )

    @contextmanager
    def restoring(self):
        """Undoes the block's writes. It gives a function for what was stored before and is now, if there were any."""
        writes = []

        def watch(execute, sql, *rest):
            if not sql.startswith(("SELECT", "SAVEPOINT", "RELEASE", "ROLLBACK")):
                writes.append(sql)
            return execute(sql, *rest)

        def changes():
            cluster = self.cluster if self._cluster_changed() else None
            return (self._stored, snapshots.retake(self._stored, writes, cluster)) if writes or cluster else ({}, {})

        try:
            with transaction.atomic(), connection.execute_wrapper(watch):
                yield changes
                transaction.set_rollback(True)
        finally:
            if self._cluster_changed():
                self._restore_cluster()

    def _send(self, who, method, path, body):
        """A change that asks for the confirmation of its effect gets it."""
        response = self._send_once(who, method, path, body)
        if method == "GET" or not (asked := _CONFIRMATION.search(response.text)):
            return response
        if asked[1]:
            return self._send_once(who, method, f"{path}{'&' if '?' in path else '?'}confirm={asked[1]}", body)
        return self._send_once(who, method, path, {**(body or {}), "confirm": asked[2]})

    def _send_once(self, who, method, path, body):
        self._client.cookies = SimpleCookie()
        if path.startswith("/api/"):
            data = json.dumps(body) if body else ""
            return self._client.generic(method, path, data, "application/json", headers=self.headers[who])
        self._client.cookies.load(self._cookies[who])
        return getattr(self._client, method.lower())(path, body)

    def _populate(self):
        self._admin = admin = User.objects.create_user("admin", role=Role.ADMIN)
        room = {GPU: "64", "cpu": "64", "memory": "1Ti", "pods": "110"}
        status = {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        kept = estate.made_up(MARK)["quota"]
        metadata = {"name": estate.NODE_NAME, "labels": {"kept-for": kept}}
        spec = {"taints": [{"key": "kept-for", "value": kept, "effect": "NoSchedule"}]}
        self.cluster.create(NODE, {"metadata": metadata, "spec": spec, "status": status})
        self.cluster.create(NODE, {"metadata": {"name": "node-2"}, "status": status})
        member = {"type": "Node", "selector": {"labelMatch": {"matchLabels": metadata["labels"]}}}
        self.cluster.create(HYPER_NODE, {"metadata": {"name": "rack-1"}, "spec": {"tier": 1, "members": [member]}})
        self._mirror(problem="")
        with controllers_on(self.cluster):
            victim, neighbour = (estate.build(mark, admin, self.cluster) for mark in (MARK, _NEIGHBOUR))
            shared = estate.build_shared(admin)
        self._mirror(problem=f"Queue {victim['quota']} cannot be read.")
        # Dated ahead, so that it is still fresh at the end of the longest walk.
        publish_snapshot(self.cluster, age=-86400)
        estate.tell_of(neighbour, victim, self.cluster)
        estate.drain_for(victim, neighbour)
        estate.drain_for(neighbour, victim)
        self.victim, self.neighbour = (names | estate.versions(names) | shared for names in (victim, neighbour))
        self.nobody = estate.made_up(_MADE_UP) | shared

    def _mirror(self, problem):
        """Nothing writes to the cluster any more, so a mirror that has caught up once is whole."""
        cache = Cache(self.cluster)
        publisher, health = (
            MirrorWriter(cache),
            Health("worker", True, True, timezone.now().timestamp(), 0, 1, 0, (problem,)),
        )
        try:
            eventually(lambda: publisher.flush(health, lambda: True) or publisher.caught_up)
        finally:
            publisher.close()
            cache.stop()

    def _sign_in(self):
        users = {"admin": self._admin, "outsider": User.objects.create_user("outsider")}
        users["viewer"] = User.objects.create_user("viewer", role=Role.VIEWER)
        for side in ("victim", "neighbour"):
            for role in ("owner", "member"):
                users[f"{side}'s {role}"] = User.objects.get(username=getattr(self, side)[role])
        self._cookies, self.headers = {"anonymous": {}}, {"anonymous": {}}
        for who, user in users.items():
            (browser := Client()).force_login(user)
            self._cookies[who] = {name: each.value for name, each in browser.cookies.items()}
            self.headers[who] = _bearer(user, Scope.WRITE)
        self.headers["admin's read token"] = _bearer(self._admin, Scope.READ)

    def _cluster_changed(self):
        return self.cluster.list(NAMESPACE).version != self._version

    def _restore_cluster(self):
        self.cluster.close()
        shutil.rmtree(self._live, ignore_errors=True)
        self.cluster = Sandbox(shutil.copytree(self._saved, self._live))
        self._version = self.cluster.list(NAMESPACE).version
        use_cluster(self.cluster)


def _bearer(user, scope):
    token, secret = issue_token(actor=user, user=user, name="walk", scope=scope)
    # So that using it writes nothing, however long the test takes.
    token.last_used_at = timezone.now().replace(year=2999, day=1)
    token.save()
    return {"Authorization": f"Bearer {secret}"}
