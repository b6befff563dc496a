"""Applies what a reply says of the project, the account and the host. A field that it lacks keeps its old value."""

import secrets
from collections.abc import Callable

from msgspec.structs import asdict, replace

from stoker._client.context import Context
from stoker._client.datadir import canonical
from stoker._client.log import Priority
from stoker._client.state import Feed, Project
from stoker._client.talk import statistics, web_prefs
from stoker._client.talk.account_file import obey_preferences, write_account
from stoker._client.talk.vetting import has_new_key
from stoker._model.projects import CPU
from stoker._model.units import DAY_S
from stoker._wire.records import resource_of
from stoker._wire.reply import Reply, RssFeeds
from stoker._wire.urls import url_problem

_LONGEST_NAME = 255
_MOST_FEEDS = 10
_SHORTEST_POLL_S, _LONGEST_POLL_S = 600.0, 30 * DAY_S


def apply_membership(context: Context, project: Project, reply: Reply, scheduler_url: str, now: float) -> bool:
    """Returns whether any preferences have changed."""
    facts, account_before, venue_before = project.facts, project.account, project.facts.host_venue
    _take_facts(context, project, reply, now)
    _take_url(context, project, reply.master_url)
    _take_host_id(context, project, reply.hostid)
    _take_key(context, project, reply)
    if reply.rss_feeds:
        _take_feeds(project, reply.rss_feeds)
    sent = {"project_preferences": reply.project_preferences, "gui_urls": reply.gui_urls}
    account = replace(
        account_before,
        master_url=facts.master_url,
        project_name=facts.project_name or account_before.project_name,
        **{name: markup for name, markup in sent.items() if markup is not None},
    )
    project.save(facts)
    if account != account_before:
        project.save(account)
        _keep(context, project, "the account file", lambda: write_account(context.folder, project))
    if changed := (account.project_preferences, facts.host_venue) != (account_before.project_preferences, venue_before):
        obey_preferences(project)
    if reply.membership.user_total_credit is not None:
        _keep(context, project, "the statistics", lambda: statistics.note_credit(context.folder, project, now))
    newer = reply.global_preferences and _keep(
        context,
        project,
        "the web preferences",
        lambda: web_prefs.keep_if_newer(context.folder, reply.global_preferences, project.url, scheduler_url),
    )
    return changed or bool(newer)


def _keep(context: Context, project: Project, what: str, write: Callable[[], bool | None]) -> bool | None:
    try:
        return write()
    except OSError as error:
        context.log.say(f"Cannot write {what}: {error}", project, Priority.ERROR)
        return None


def _take_facts(context: Context, project: Project, reply: Reply, now: float) -> None:
    facts, sent = project.facts, reply.membership
    for name, value in asdict(sent).items():
        if value is not None:
            setattr(facts, name, value[:_LONGEST_NAME] if isinstance(value, str) else value)
    facts.cpid_time = sent.cpid_time or sent.user_create_time or facts.cpid_time
    facts.project_name = reply.project_name[:_LONGEST_NAME] or facts.project_name
    facts.project_files = reply.project_files or facts.project_files
    facts.last_rpc_time = now
    says_any = reply.ended or reply.non_cpu_intensive or reply.resources_without_apps
    if (reply.too_recent or reply.is_refusal) and not says_any:  # the server may not have looked at its apps
        return
    # A server takes these back by leaving them out.
    facts.ended, facts.non_cpu_intensive = reply.ended, reply.non_cpu_intensive
    barred = [] if facts.anonymous_platform else reply.resources_without_apps
    here = {CPU, *(device.kind for device in context.devices.values())}
    # If all were barred, the project would never be called again, and so could not tell of a new app.
    facts.no_rsc_apps = [] if here <= set(map(resource_of, barred)) else barred
    if facts.ended:
        context.log.alert("This project has ended, and can be removed", project, "ended")
    else:
        context.log.settle("ended", project)


def _take_url(context: Context, project: Project, sent: str) -> None:
    url = canonical(sent or project.url)
    if url.partition(":")[2].lower() != project.url.partition(":")[2].lower():
        advice = "To follow it, let its tasks finish, then remove the project and add it at the new address"
        context.log.alert(f"The project gives its address as {url}, not {project.url}. {advice}.", project, "url")
        return
    context.log.settle("url", project)
    if url.startswith("https:") and project.url.startswith("http:"):  # never the other way
        project.facts.master_url = "https" + project.url.removeprefix("http")
        context.log.say(f"The project's address is now {project.url}", project)


def _take_host_id(context: Context, project: Project, hostid: int) -> None:
    facts, identity = project.facts, context.state.identity
    if not hostid:
        return
    if facts.hostid not in (0, hostid):  # the server takes us for a copy of another machine
        identity.host_cpid = secrets.token_hex(16)
        context.state.save(identity)
        context.log.say(f"The project knows this computer as {hostid} now, not as {facts.hostid}", project)
    facts.hostid, facts.rpc_seqno = hostid, 0


def _take_key(context: Context, project: Project, reply: Reply) -> None:
    if not has_new_key(project, reply):
        return
    if old := project.facts.code_sign_key:
        context.log.say("The project has a new signing key, which the old one has signed", project)
        for file in [file for file in project.files.values() if file.file_signature and not file.signing_key]:
            file.signing_key = old
            project.save(file)
    project.facts.code_sign_key = reply.code_sign_key


def _take_feeds(project: Project, sent: RssFeeds) -> None:
    intervals = {feed.url: feed.poll_interval for feed in sent.feeds[:_MOST_FEEDS] if not url_problem(feed.url)}
    project.drop(*[feed for feed in project.feeds.values() if feed.url not in intervals])
    for url, seconds in intervals.items():
        known = project.feeds.get(url)
        feed = replace(known or Feed(url=url), poll_interval=min(max(seconds, _SHORTEST_POLL_S), _LONGEST_POLL_S))
        if feed != known:
            project.save(feed)
