"""Fetches the news feeds that attached projects have named, and keeps their recent items as notices."""

import asyncio
import contextlib
import time
from email.utils import mktime_tz, parsedate_tz

from msgspec.structs import replace

from stoker._abi.markup import Element, MarkupError, parse
from stoker._client.context import Context
from stoker._client.net.web import Web, WebError
from stoker._client.state import Feed, Notice, Project
from stoker._model.units import DAY_S
from stoker._wire.urls import url_problem

_LIMIT = 1 << 20
_KEPT_S = 30 * DAY_S
_RETRY_S = 3600.0
_MOST_NOTICES = 50  # of one project
_LONGEST_LINE, _LONGEST_TEXT = 1000, 20_000


class Feeds:
    def __init__(self, context: Context, web: Web) -> None:
        self._context = context
        self._web = web

    @property
    def next_due_at(self) -> float | None:
        return min((feed.next_poll_time for _, feed in self._all()), default=None)

    async def poll_due(self) -> None:
        for project, feed in self._all():
            if project.attached and feed.next_poll_time <= time.time():
                await self._poll(project, feed)

    def _all(self) -> list[tuple[Project, Feed]]:
        return [(project, feed) for project in self._context.state.projects.values() for feed in project.feeds.values()]

    async def _poll(self, project: Project, feed: Feed) -> None:
        _put_off(project, feed.url, min(feed.poll_interval, _RETRY_S))
        try:
            answer = await self._web.get(feed.url, limit=_LIMIT)
            items = await asyncio.to_thread(_items, answer.body, time.time())
        except (WebError, MarkupError) as error:
            self._context.log.say(f"Cannot read the project's notices: {error}", project)
            items = []
        else:
            _put_off(project, feed.url, feed.poll_interval)
        notices = {item.guid: item for item in items} | project.notices
        recent = [notice for notice in notices.values() if notice.create_time > time.time() - _KEPT_S]
        kept = {notice.guid: notice for notice in sorted(recent, key=lambda each: each.create_time)[-_MOST_NOTICES:]}
        project.drop(*[notice for guid, notice in project.notices.items() if guid not in kept])
        project.save(*[notice for guid, notice in kept.items() if guid not in project.notices])


def _put_off(project: Project, url: str, seconds: float) -> None:
    if feed := project.feeds.get(url):
        project.save(replace(feed, next_poll_time=time.time() + seconds))


def _items(body: bytes, now: float) -> list[Notice]:
    channels = parse(body).root("rss").all("channel")
    return [_notice(item, now) for channel in channels for item in channel.all("item") if item.closed]


def _notice(item: Element, now: float) -> Notice:
    title, link = item.get("title")[:_LONGEST_LINE], item.get("link")[:_LONGEST_LINE]
    created = now
    with contextlib.suppress(ValueError, OverflowError):
        created = min(mktime_tz(date), now) if (date := parsedate_tz(item.get("pubDate")[:_LONGEST_LINE])) else now
    return Notice(
        guid=item.get("guid")[:_LONGEST_LINE] or f"{title} {link}",
        title=title,
        description=item.get("description")[:_LONGEST_TEXT],
        link="" if url_problem(link) else link,
        category=item.get("category")[:_LONGEST_LINE],
        create_time=float(created),
        arrival_time=now,
    )
