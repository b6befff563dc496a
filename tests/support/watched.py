"""A real `stoker server` with a token, simulated hosts to work for it, and the calls that its dashboard makes."""

import contextlib
import http.client
import json
import re
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families

from stoker._server.desk import tokens
from stoker._store import Project, accounts
from tests.support.command import eventually
from tests.support.hosts import Host, Http, honest

_NOT_GIVEN = object()


def cards(model, count=1, gib=24):
    facts = f"<count>{count}</count><name>{model}</name><totalGlobalMem>{gib << 30}</totalGlobalMem>"
    return f"<coproc_cuda>{facts}<major>8</major><minor>6</minor><drvVersion>55054</drvVersion></coproc_cuda>"


class Watched:
    def __init__(self, site, url):
        self.site, self.url = site, url
        self.token = self.write(tokens.create, 0.0, url)

    @classmethod
    def start(cls, stoker, site, *flags):
        process = stoker.start("server", "--dir", site.layout.root, "--port", 0, *flags)
        process.says("Give it work")
        watched = cls(site, f"http://127.0.0.1:{re.search(r', port ([0-9]+)', process.output)[1]}/")
        watched.process = process
        return watched

    def write(self, work, *arguments):
        with self.site.connect() as db, db.transaction():
            return work(db, *arguments)

    def host(self, does=honest, account="Ada", **options):
        return Host(Http(self.url), self.write(accounts.create_guest, account), does, **options)

    def settle(self, batch, **counts):
        def reached():
            now = self.write(lambda db: Project(self.site.layout, db).counts(batch))
            return all(getattr(now, state) == count for state, count in counts.items())

        eventually(reached, str(counts))

    def ask(self, path, body=None, token=_NOT_GIVEN, **headers):
        """The response, with its `body`. A header's name has _ for -."""
        token = self.token if token is _NOT_GIVEN else token
        sent = {name.replace("_", "-"): value for name, value in headers.items()}
        sent |= {"Authorization": f"Bearer {token}"} if token else {}
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=45)) as connection:
            connection.request("GET" if body is None else "POST", f"/{path}", body, sent)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def page(self, name, **query):
        response = self.ask(f"dashboard/api/{name}?{urlencode(query)}")
        assert response.status == 200, response.body
        return json.loads(response.body)

    def order(self, verb, batch, job=None):
        response = self.ask("dashboard/api/order", json.dumps({"verb": verb, "batch": batch, "job": job}))
        assert response.status == 200, response.body
        return json.loads(response.body)["count"]

    def download(self, **fields):
        return self.ask("dashboard/download", urlencode({"token": self.token} | fields), token=None)

    def metrics(self):
        """By name without `stoker_`, and then the labels' values."""
        families = text_string_to_metric_families(self.ask("metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return {" ".join((each.name.removeprefix("stoker_"), *each.labels.values())): each.value for each in samples}
