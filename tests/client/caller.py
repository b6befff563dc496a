"""The parts of a client that talk to projects and keep records, in the test's own process."""

import asyncio

from stoker._client.context import Context
from stoker._client.datadir import DataDir
from stoker._client.host import Disk, HostFacts
from stoker._client.log import Log
from stoker._client.net.web import Web
from stoker._client.state import State
from stoker._client.talk import Scheduler
from stoker._model.projects import CPU, Ask, Errand
from stoker._wire.records import Account

WORK = {CPU: Ask(seconds=1e6, instances=1)}


class Caller:
    def __init__(self, root):
        self.folder = DataDir(root)
        self.said = []
        self._runner = asyncio.Runner()
        self._open()

    def restart(self):
        """Only what was committed is left."""
        self._shut()
        self._open()

    def close(self):
        self._shut()
        self._runner.close()

    def run(self, coroutine):
        return self._runner.run(coroutine)

    def attach(self, double, key=None):
        project = self.state.add_project(Account(master_url=double.url, authenticator=key or double.key))
        project.folder.mkdir(parents=True, exist_ok=True)
        return project

    def call(self, project, asks=WORK, errand=Errand.WORK):
        scheduler = self._scheduler = self._scheduler or Scheduler(
            self.context, self.web, HostFacts(self.context), Disk(self.context)
        )
        return self.run(scheduler.call(project, errand, asks, dict(project.versions)))

    @property
    def notices(self):
        return " ".join(notice.description for _, notice in self.context.log.notices.values())

    def _open(self):
        self.state = State(self.folder)
        self.context = Context(self.folder, self.state, Log(lambda message: self.said.append(message.text)))
        self.web = Web(self.context)
        self._scheduler = None

    def _shut(self):
        self.run(self.web.close())
        self.state.close()
