"""A machine's dashboard as a program reaches it."""

import contextlib
import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import eventually


class Visitor:
    def __init__(self, background):
        """Of a command that was started with --dashboard, or `stoker dashboard`."""
        background.says("token")
        self.url, given, path = re.search(
            r"(http://\S+/)(?:#token=([\w-]+)| with the token in (.+token))", background.output
        ).groups()
        self.token = given or (Path(f"/proc/{background.process.pid}/cwd") / path).read_text()
        self.link = f"{self.url}#token={self.token}"
        self.port = urlsplit(self.url).port

    def request(self, path, body=None, **headers):
        """The status, the headers and the text. A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | {k.replace("_", "-"): v for k, v in headers.items()}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            sent = {name: value for name, value in headers.items() if value is not None}
            connection.request("GET" if body is None else "POST", path, body, sent)
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()

    def get(self, name, **query):
        status, _, text = self.request(f"/api/{name}?{urlencode(query)}")
        assert status == 200, text
        return json.loads(text)

    def order(self, verb, of, id="", status=200):
        answer, _, text = self.request("/api/order", json.dumps({"verb": verb, "of": of, "id": id}))
        assert answer == status, text
        return text

    def job(self, name):
        return next(job for job in self.get("jobs", search=name)["rows"] if job["name"] == name)

    def wait_for(self, **counts):
        eventually(lambda: counts.items() <= self.get("overview")["overview"]["counts"].items(), f"{counts}")

    def metrics(self):
        """By a tuple of the name and the labels' values, in the order of the labels' names."""
        families = text_string_to_metric_families(self.request("/metrics")[2])
        samples = (sample for family in families for sample in family.samples)
        return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}
