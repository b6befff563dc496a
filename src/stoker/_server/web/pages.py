"""The master page, which tells clients where the scheduler is and people how to join."""

from html import escape

from aiohttp import web

from stoker._server import joining
from stoker._server.accounts import Accounts, Denied
from stoker._server.settings import Admission
from stoker._server.web.account_calls import SHORTEST_PASSWORD, Fields, fields_of
from stoker._server.web.front import Front
from stoker._store import accounts
from stoker._wire.accounts import AccountError, password_hash

_STYLE = (
    "body { font: 1rem/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1rem }\n"
    "pre { overflow-x: auto; padding: .75rem; background: #8882 } label, input { display: block; margin: .25rem 0 }\n"
    ":root { color-scheme: light dark } [role=alert] { border-left: .25rem solid #c33; padding-left: .75rem }"
)
_WHO = {
    Admission.OPEN: "Anyone may make an account. If you have one, the same form shows its key.",
    Admission.INVITE: "A new account needs an invitation code. If you have an account, the same form shows its key.",
    Admission.CLOSED: "This project takes no new accounts. If you have one, this form shows its key.",
}


class Pages:
    def __init__(self, front: Front, people: Accounts) -> None:
        self._front, self._people = front, people

    async def master(self, request: web.Request) -> web.Response:
        return self._page(self._form(request.query))

    async def join(self, request: web.Request) -> web.Response:
        fields: Fields = {}
        try:
            key = await self._key(self._front.address(request), fields := await fields_of(request))
        except Denied as denied:
            return self._page(f'<p role="alert">{escape(str(denied))}</p>\n{self._form(fields)}', 400)
        if (account := await self._front.store.read(lambda db: accounts.authenticate(db, key))) is None:
            raise web.HTTPForbidden
        return self._page(
            f"<p>Welcome, {escape(account.name)}. Your account key is <code>{key}</code>. Keep it to yourself.</p>\n"
            "<p>In BOINC Manager, add this project as an existing user. On a command line, type one of these:</p>\n"
            f"{_lines(joining.attach_lines(self._front.url, key))}"
            "<p>On a machine that others use, give the weak key instead. It can work for your account, but not change"
            f" it: <code>{accounts.weak_key(account.id, key)}</code></p>\n"
        )

    async def _key(self, address: str, fields: Fields) -> str:
        email, password, name, code = (fields.get(each, "") for each in ("email", "password", "name", "invite_code"))
        hashed = password_hash(email.strip(), password)
        if not name:
            return await self._people.look_up(address, email, hashed)
        if len(password) < SHORTEST_PASSWORD:
            raise Denied(AccountError.BAD_PASSWORD, f"The password needs at least {SHORTEST_PASSWORD} characters.")
        return await self._people.create(address, email, hashed, name, code)

    def _form(self, fields: Fields) -> str:
        url, admission = self._front.url, self._front.admission
        inputs = [
            _input("E-mail address", "email", fields, 'type="email" required'),
            _input("Password", "password", {}, 'type="password" required'),
        ]
        if admission is not Admission.CLOSED:
            inputs.append(_input("Your name, for a new account", "name", fields))
        if admission is Admission.INVITE:
            inputs.append(_input("Invitation code", "invite_code", fields))
        code = "CODE" if admission is Admission.INVITE else None
        create = [] if admission is Admission.CLOSED else [joining.create_line(url, code)]
        return (
            f"<p>This is a BOINC project. You can lend it your computer's spare time.</p>\n"
            f"<h2>1. Get your key</h2>\n<p>{_WHO[admission]}</p>\n"
            f'<form method="post">\n{"".join(inputs)}<button>Get my key</button>\n</form>\n'
            f"<h2>2. Attach</h2>\n<p>In BOINC Manager, choose Tools, Add project, and give <code>{escape(url)}</code>"
            " with your e-mail address and password. On a command line:</p>\n"
            f"{_lines([*create, *joining.attach_lines(url, 'KEY')])}"
        )

    def _page(self, content: str, status: int = 200) -> web.Response:
        name, scheduler = escape(self._front.name), escape(f"{self._front.url}cgi")
        text = (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            f'<!-- <scheduler>{scheduler}</scheduler> -->\n<link rel="boinc_scheduler" href="{scheduler}">\n'
            f'<meta name="viewport" content="width=device-width">\n<title>{name}</title>\n<style>\n{_STYLE}\n</style>\n'
            f"</head>\n<body>\n<h1>{name}</h1>\n{content}</body>\n</html>\n"
        )
        body, headers = text.encode(errors="replace"), {"Cache-Control": "no-store"}
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=headers)


def _input(label: str, name: str, fields: Fields, attributes: str = 'type="text"') -> str:
    return f'<label>{label} <input name="{name}" {attributes} value="{escape(fields.get(name, ""))}"></label>\n'


def _lines(lines: list[str]) -> str:
    return "<pre>" + escape("\n".join(lines)) + "</pre>\n"
