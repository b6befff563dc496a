"""Checks what a state directory holds: its store, a client's settings, and a server's settings and keys.

A store is opened as it is, and never brought up to date. A project's own database and bucket are contacted.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from stoker._doctor.findings import Finding, failed, ok, warning
from stoker._model.allowance import is_loopback
from stoker._model.errors import InputError, StateError
from stoker._release.signing import fingerprint
from stoker._server import address, settings
from stoker._server.desk import keys
from stoker._settings import read_app_config, read_app_info, read_cc_config, read_prefs
from stoker._station.orders import read_orders
from stoker._store import Database, Layout, Site, get_setting
from stoker._store.migrating import version_of
from stoker._store.schema import CLIENT, PROJECT, Schema
from stoker._store.sqlite import Sqlite
from stoker._submit import keyring
from stoker._wording import text
from stoker._wording.advice import rereading

_MOVE_AWAY = "Stop the client, move the file away, and start it. Accounts are kept, and tasks are as of its last exit."
_SHUT_TABLES = (
    "SELECT 1 FROM pg_class, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS verb WHERE relname = 'job'"
    " AND pg_table_is_visible(oid) AND NOT has_table_privilege(oid, verb)"
)


def check_client(layout: Layout) -> Iterator[Finding]:
    root = layout.root
    problems = [*read_cc_config(root / "cc_config.xml").problems, *read_prefs(root, "").problems]
    for name, read in (("app_config.xml", read_app_config), ("app_info.xml", read_app_info)):
        problems += [problem for path in sorted(root.glob(f"projects/*/{name}")) for problem in read(path).problems]
    for problem in problems:
        mend = f"Mend that. `stoker check` tries the file. {rereading(problem.path.name)}".strip()
        yield (failed if problem.error else warning)("settings", str(problem), mend)
    if not problems:
        yield ok("settings", "the client's files have no problems")
    if os.path.exists(layout.client_database):
        try:
            with Sqlite(layout.client_database, remedy=_MOVE_AWAY) as db:
                yield _store(db, CLIENT)
        except StateError as error:
            yield _unusable(error, layout.client_database)


def check_project(layout: Layout) -> Iterator[Finding]:
    try:
        site = Site.open(layout)
        with site.database() as db:
            yield _project_store(site, db)
            if not is_current(db):
                return
            if site.database_url or site.files_url:
                yield _files(site, db)
            if get_setting(db, "public_url") or keys.public_key(db):
                yield from _server(site, db)
                yield from _key(layout, db)
    except (InputError, StateError) as error:
        yield _unusable(error, layout.database)


def check_orders(layout: Layout) -> Iterator[Finding]:
    try:
        read_orders(layout)
    except (StateError, OSError) as error:
        yield failed("settings", str(error), f"Mend or delete {layout.orders}.")


def is_current(db: Database) -> bool:
    return version_of(db, PROJECT) == len(PROJECT.steps)


def _project_store(site: Site, db: Database) -> Finding:
    is_empty = not version_of(db, PROJECT)
    if not site.database_url:
        if is_empty and site.layout.trace_of_work():
            raise db.damaged("it is empty, though jobs have run here")
    elif is_empty:
        return failed("store", f"{db.name} is empty", f"Check its address in {site.layout.site}, or restore a backup.")
    elif db.execute("SELECT current_setting('transaction_read_only')").fetchone()[0] == "on":
        return failed(
            "store", f"{db.name} is read-only", f"If it is a standby, name the primary in {site.layout.site}."
        )
    elif db.execute(_SHUT_TABLES).fetchone():
        mend = "Connect as the role that made the project, or grant this one all privileges on its tables."
        return failed("store", f"this role may not both read and write the tables of {db.name}", mend)
    return _store(db, PROJECT)


def _store(db: Database, schema: Schema) -> Finding:
    version, newest = version_of(db, schema), len(schema.steps)
    if isinstance(db, Sqlite) and (faults := [row[0] for row in db.execute("PRAGMA quick_check(3)")]) != ["ok"]:
        raise db.damaged(text.listing(faults))
    older = f", which the next start brings up to {newest}" if version < newest else ""
    return ok("store", f"{db.name} {'is sound, and ' * isinstance(db, Sqlite)}has format {version}{older}")


def _unusable(error: Exception, path: Path) -> Finding:
    """The store's errors give the cause, and then what mend they know."""
    cause, _, mend = str(error).replace(". It is damaged.", ", so it is damaged.").partition(". ")
    if os.path.exists(path) and not os.access(path, os.R_OK):
        mend = "Run stoker as the directory's owner."
    elif not mend and os.path.exists(site := Layout(path.parent).site):
        mend = f"Check that it is running, and its address, user and password in {site}."
    return failed("store", cause.removesuffix("."), mend or "Check that it is there, and can be read.")


def _files(site: Site, db: Database) -> Finding:
    bucket = f"Check its address and keys in {site.layout.site}."
    mend = (
        bucket if site.files_url else "Mount or restore them there, or name their bucket with `stoker server --files`."
    )
    try:
        if site.blobs.size(f"site/{get_setting(db, 'site_mark')}") is None:
            return failed("files", f"{site.blobs.name} does not hold this project's files", mend)
    except (InputError, StateError) as error:
        return failed("files", str(error).removesuffix("."), mend)
    return ok("files", f"{site.blobs.name} holds this project's files")


def _server(site: Site, db: Database) -> Iterator[Finding]:
    try:
        told = settings.recall(site, {})
        address.tls(told)
    except (InputError, StateError) as error:
        yield failed("server", str(error).removesuffix("."), "Start `stoker server` with flags that mend it.")
        return
    url = get_setting(db, "public_url")
    if not url:
        yield ok("server", "it has not been started yet")
    elif keys.is_public(url) and url.startswith("http:"):
        mend = "Beyond a network that you trust, give `--tls-cert` and `--tls-key`, or use a proxy that does the TLS."
        yield warning("server", f"{url} is plain HTTP, so account keys travel unprotected", mend)
    elif not (keys.is_public(url) or is_loopback(told.host)):
        yield warning("server", f"it listens on {told.host}, but gives hosts {url}", "Give `--url` its real address.")
    else:
        yield ok("server", f"its address is {url}, and accounts are {told.admission(url)}")


def _key(layout: Layout, db: Database) -> Iterator[Finding]:
    if not (public := keys.public_key(db)):
        yield ok("keys", "there is no signing key yet; the first `stoker submit` makes one")
        return
    if exposed := keys.exposed_key(layout, get_setting(db, "public_url")):
        cause, _, mend = exposed.partition(" Copy ")
        yield warning("keys", cause.removesuffix("."), f"Copy {mend}")
    for path in sorted(keys.folder(layout).glob(f"{fingerprint(public)}.key")):
        with contextlib.suppress(InputError):
            if keyring.read(path).public == public:
                continue
        yield failed("keys", f"{path} is not the project's key", "Restore it, or see `stoker key rotate --help`.")
    yield ok("keys", f"apps are signed with the key {fingerprint(public)}")
