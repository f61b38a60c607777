"""Plain blocking HTTP, as any program might send it."""

import json
import urllib.error
import urllib.request

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send(url, token, method="GET", body=None):
    """The status and body of the answer."""
    headers = {"Authorization": f"Bearer {token}"} if token is not None else {}
    data = None if body is None else json.dumps(body).encode()
    try:
        response = _direct.open(urllib.request.Request(url, data, headers, method=method), timeout=600)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read()


class Api:
    def __init__(self, cluster):
        self.url, self.token = cluster.url, cluster.token

    def call(self, method, path, body=None, status=200):
        got, answer = send(self.url + path, self.token, method, body)
        assert got == status, answer
        return json.loads(answer) if answer else None

    def submit(self, source, **request):
        return self.call("POST", "/v1/jobs", {"code": {"job.py": source}, **request}, 201)["id"]

    def ended(self, job):
        return self.call("GET", f"/v1/jobs/{job}?wait=590")

    def run(self, source, **request):
        return self.ended(self.submit(source, **request))

    def records(self, job):
        status, answer = send(f"{self.url}/v1/jobs/{job}/records", self.token)
        assert status == 200, answer
        return [(record["key"], record["value"]) for record in map(json.loads, answer.splitlines())]
