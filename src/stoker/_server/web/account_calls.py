"""The web calls of the BOINC protocol, under the names that clients and account managers know."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from stoker._abi.markup import MarkupError, block, leaf, leaves
from stoker._model.errors import StateError
from stoker._server.accounts import Accounts, Denied
from stoker._server.settings import Admission
from stoker._server.web.front import Front, markup
from stoker._store import Database, accounts
from stoker._wire import codec
from stoker._wire.accounts import AccountError, AccountOut, ProjectConfig, plain_preferences, write_error

SHORTEST_PASSWORD = 6
_LONGEST_PREFERENCES = 8192

Fields = Mapping[str, str]
log = logging.getLogger("stoker.server")


class AccountCalls:
    def __init__(self, front: Front, people: Accounts) -> None:
        self._front, self._people = front, people

    def handlers(self) -> dict[str, Handler]:
        calls = {
            "get_project_config": self._config,
            "create_account": self._create,
            "lookup_account": self._look_up,
            "am_get_info": self._get_info,
            "am_set_info": self._set_info,
        }
        return {page: self._handler(call) for page, call in calls.items()}

    def _handler(self, call: Callable[[str, Fields], Awaitable[str]]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            try:
                return markup(await call(self._front.address(request), await fields_of(request)))
            except Denied as denied:
                return markup(write_error(denied.number, str(denied)))
            except StateError as error:
                log.error("%s", error)
                return markup(write_error(AccountError.DOWN, "The project cannot reach its data. Try again later."))

        return answer

    async def _config(self, address: str, fields: Fields) -> str:
        front = self._front
        config = ProjectConfig(
            name=front.name,
            master_url=front.url,
            web_rpc_url_base=front.url,
            min_passwd_length=SHORTEST_PASSWORD,
            account_creation_disabled=front.admission is Admission.CLOSED,
            client_account_creation_disabled=front.admission is Admission.INVITE,  # the Manager then links to the page
        )
        return codec.write("project_config", config)

    async def _create(self, address: str, fields: Fields) -> str:
        given = (fields.get(name, "") for name in ("email_addr", "passwd_hash", "user_name", "invite_code"))
        return codec.write("account_out", AccountOut(authenticator=await self._people.create(address, *given)))

    async def _look_up(self, address: str, fields: Fields) -> str:
        key = await self._people.look_up(address, fields.get("email_addr", ""), fields.get("passwd_hash", ""))
        return codec.write("account_out", AccountOut(authenticator=key))

    async def _get_info(self, address: str, fields: Fields) -> str:
        account = await self._front.store.read(lambda db: _owner(db, fields))
        weak_key = accounts.weak_key(account.id, fields["account_key"])
        return block(
            "am_get_info_reply",
            leaves(success=True, id=account.id, name=account.name, weak_auth=weak_key),
            block("global_prefs", block("global_preferences", account.global_preferences)),
            block("project_prefs", block("project_preferences", account.project_preferences)),
        )

    async def _set_info(self, address: str, fields: Fields) -> str:
        general = _preferences(fields, "global_prefs", "global_preferences")
        own = _preferences(fields, "project_prefs", "project_preferences")

        def store(db: Database) -> None:
            account = _owner(db, fields)
            if general is None and own is None:
                raise Denied(AccountError.OTHER, "Give global_prefs or project_prefs. Nothing else can be set.")
            if general is not None:
                mod_time = max(int(time.time()), int(account.preferences_at) + 1)  # clients take only newer ones
                accounts.set_global_preferences(db, account.id, leaf("mod_time", mod_time) + general, mod_time)
            if own is not None:
                accounts.set_project_preferences(db, account.id, own)

        await self._front.store.write(store)
        return block("am_set_info_reply", leaf("success", True))


async def fields_of(request: web.Request) -> Fields:
    try:
        form = await request.post() if request.content_type == "application/x-www-form-urlencoded" else {}
    except (ValueError, LookupError, web.HTTPRequestEntityTooLarge):
        raise Denied(AccountError.OTHER, "The form is too long, or is not UTF-8.") from None
    return {name: str(value) for name, value in (*request.query.items(), *form.items())}


def _owner(db: Database, fields: Fields) -> accounts.Account:
    if (account := accounts.authenticate(db, fields.get("account_key", ""))) is None:
        raise Denied(AccountError.UNKNOWN, "No account has this key.")
    if account.weak:
        raise Denied(AccountError.OTHER, "This is a weak key, which only fetches and reports work. Use the full key.")
    return account


def _preferences(fields: Fields, name: str, tag: str) -> str | None:
    if name not in fields:
        return None
    if len(fields[name]) > _LONGEST_PREFERENCES:
        raise Denied(AccountError.OTHER, f"{name} has more than {_LONGEST_PREFERENCES} characters.")
    try:
        return plain_preferences(fields[name], tag)
    except MarkupError as error:
        raise Denied(AccountError.NOT_MARKUP, f"{name} cannot be read: {error}.") from None
