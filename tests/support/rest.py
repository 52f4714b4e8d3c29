"""Calls the REST API, checks the status and gives the body."""

import json


class Rest:
    def __init__(self, client):
        self.client = client

    def get(self, route, status=200):
        return self._call("GET", route, None, status)

    def column(self, route, field):
        return [row[field] for row in self.get(route)["results"]]

    def post(self, route, body=None, status=200):
        return self._call("POST", route, body, status)

    def patch(self, route, body, status=200):
        return self._call("PATCH", route, body, status)

    def delete(self, route, status=204):
        return self._call("DELETE", route, None, status)

    def _call(self, method, route, body, status):
        data = "" if body is None else json.dumps(body)
        response = self.client.generic(method, f"/api/v1/{route}", data, content_type="application/json")
        assert response.status_code == status, response.content
        return response.json() if response.content else None
