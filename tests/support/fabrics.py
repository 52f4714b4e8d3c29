"""HyperNodes as documents, and a server that answers as UFM does."""

import base64
import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scheduler.manifests.kinds import HYPER_NODE, SECRET


def hyper_node_document(name, tier=1, *, nodes=(), children=(), selectors=(), **metadata):
    members = [{"type": "Node", "selector": {"exactMatch": {"name": each}}} for each in nodes]
    members += [{"type": "Node", "selector": each} for each in selectors]
    members += [{"type": "HyperNode", "selector": {"exactMatch": {"name": each}}} for each in children]
    return {"metadata": {"name": name, **metadata}, "spec": {"tier": tier, "members": members}}


def stored_tree(cluster):
    """By name, each HyperNode's members' names."""
    stored = [json.loads(bytes(raw)) for raw in cluster.list(HYPER_NODE).items]
    return {
        each["metadata"]["name"]: [member["selector"]["exactMatch"]["name"] for member in each["spec"]["members"]]
        for each in stored
    }


def ports(**switches):
    """Both ends of every cable, as UFM lists them. Each switch is given its hosts."""
    cables = [(host, switch) for switch, hosts in switches.items() for host in hosts]
    return [
        {"description": f"{kind} IB Port", "system_name": own, "peer_node_name": peer, "tier": tier, "number": 1}
        for host, switch in cables
        for kind, own, peer, tier in (("Computer", host, switch, 1), ("Switch", switch, host, 4))
    ]


def put_credentials(cluster, password="right"):
    data = {
        key: base64.b64encode(value.encode()).decode() for key, value in [("username", "u"), ("password", password)]
    }
    if cluster.list(SECRET, "default", fields={"metadata.name": "ufm"}).items:
        cluster.patch(SECRET, "default", "ufm", {"data": data})
    else:
        cluster.create(SECRET, {"metadata": {"namespace": "default", "name": "ufm"}, "data": data})


class Ufm(ThreadingHTTPServer):
    """`reply` is JSON, bytes, an HTTP status, or a function that is given the handler."""

    def __init__(self, reply, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.paths, self.released = reply, [], threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.endpoint = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def source(self, **fields):
        credentials = {"secretRef": {"name": "ufm", "namespace": "default"}}
        config = {"endpoint": self.endpoint}
        return {"source": "ufm", "enabled": True, "credentials": credentials, "config": config, **fields}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self.server.reply
        self.server.paths.append(self.path)
        if self.path != "/ufmRest/resources/ports":
            reply = 404
        elif self.headers["Authorization"] != "Basic " + base64.b64encode(b"u:right").decode():
            reply = 401
        with suppress(OSError):
            reply(self) if callable(reply) else self.answer(reply)

    def answer(self, reply):
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
