"""What each page of the dashboard loads, in one call, and the orders that it gives. None of this JSON is public."""

import time
from typing import Literal

from msgspec import Struct

from stoker._server.board import failures, hosts, jobs, progress
from stoker._server.board.paging import Number
from stoker._server.board.reader import Reader
from stoker._server.board.throughput import Span, throughput
from stoker._server.desk import reports
from stoker._store import Database, Site, Store, served

Data = dict[str, object]

_BATCHES_A_PAGE = 20
_SLOW_S = 5.0  # for what changes little


class Overview(Struct, frozen=True):
    span: Span = "hour"
    offset: Number = 0


class OneBatch(jobs.JobFilter, frozen=True, kw_only=True):
    id: Number
    span: Span = "hour"


class Scope(Struct, frozen=True):
    batch: Number | None = None


class One(Struct, frozen=True):
    id: Number


class Order(Struct, frozen=True, forbid_unknown_fields=True):
    verb: Literal["cancel", "retry"]
    batch: str
    job: Number | None = None  # an id; without one, all of the batch


class Pages:
    def __init__(self, site: Site, store: Store, reader: Reader) -> None:
        self._site, self._store, self._reader = site, store, reader

    async def overview(self, asked: Overview) -> Data:
        reader, layout = self._reader, self._site.layout
        heads = sorted(await reader.shared(progress.heads), key=lambda head: not head.is_unfinished)
        unfinished = await progress.of(reader, layout, [head for head in heads if head.is_unfinished])
        return {
            "batches": await progress.of(reader, layout, heads[asked.offset :][:_BATCHES_A_PAGE]),
            "paging": {"offset": asked.offset, "limit": _BATCHES_A_PAGE, "total": len(heads)},
            "waiting": sum(each.jobs.waiting for each in unfinished),
            "running": sum(each.jobs.running for each in unfinished),
            "throughput": await throughput(reader, None, asked.span),
            "census": await reader.shared(hosts.census),
            "fleet": await reader.shared(hosts.fleet, least_s=_SLOW_S),
        }

    async def batch(self, asked: OneBatch) -> Data:
        head = await progress.head(self._reader, asked.id)
        wanted = jobs.JobFilter(asked.state, asked.search, asked.offset)
        return {
            "batch": (await progress.of(self._reader, self._site.layout, [head]))[0],
            "throughput": await throughput(self._reader, head.id, asked.span),
            "failures": await self._reader.shared(failures.failures, head.id, least_s=_SLOW_S),
            "page": await self._reader.shared(jobs.page, head.id, wanted),
        }

    async def job(self, asked: One) -> Data:
        return {"story": await self._reader.shared(self._job_story, asked.id)}

    async def failures(self, asked: Scope) -> Data:
        head = None if asked.batch is None else await progress.head(self._reader, asked.batch)
        found = await self._reader.shared(failures.failures, asked.batch, least_s=_SLOW_S)
        return {"batch": head and head.name, "failures": found}

    async def hosts(self, asked: hosts.HostFilter) -> Data:
        return {
            "page": await self._reader.shared(hosts.page, asked),
            "census": await self._reader.shared(hosts.census),
            "fleet": await self._reader.shared(hosts.fleet, least_s=_SLOW_S),
        }

    async def host(self, asked: One) -> Data:
        return {"story": await self._reader.shared(hosts.story, asked.id)}

    async def order(self, order: Order) -> Data:
        def obey(db: Database) -> int:
            batch, ids = reports.served_batch(db, order.batch), None if order.job is None else [order.job]
            if order.verb == "retry":
                return served.retry_failed(db, batch, ids)
            return served.cancel(db, time.time(), batch, ids)

        count = await self._store.write(obey)
        self._reader.forget()
        return {"count": count}

    def _job_story(self, db: Database, job: int) -> jobs.Story:
        return jobs.story(db, self._site, job)
