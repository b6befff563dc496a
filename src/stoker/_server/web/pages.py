"""The master page, which tells clients where the scheduler is and people how to join."""

from html import escape

from aiohttp import web

from stoker._server import joining
from stoker._server.accounts import Accounts, Denied
from stoker._server.settings import Admission
from stoker._server.web.account_calls import SHORTEST_PASSWORD, Fields, fields_of
from stoker._server.web.front import Front
from stoker._store import accounts
from stoker._web.pages import HEADERS
from stoker._wire.accounts import AccountError, password_hash

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<!-- <scheduler>{scheduler}</scheduler> -->
<link rel="boinc_scheduler" href="{scheduler}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}</title>
<link rel="icon" href="static/icon.svg">
<link rel="stylesheet" href="static/style.css">
<link rel="stylesheet" href="static/project.css">
</head>
<body class="public">
<header class="top">
<h1><img src="static/icon.svg" alt="">{name}</h1>
<div class="tools"><a href="dashboard/">Dashboard</a></div>
</header>
<main class="page">
{content}</main>
</body>
</html>
"""
_ABOUT = (
    "<p>This is a BOINC project. You can lend it your computer's spare time: a client fetches its jobs, runs them on"
    " your processor and graphics cards, and sends the results back. Use BOINC's own client, from"
    ' <a href="https://boinc.berkeley.edu/download.php">boinc.berkeley.edu</a> or your system\'s packages, or'
    " <code>stoker client</code> on Linux. The jobs are programs, so join only a project that you trust.</p>\n"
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
            return self._page(self._form(fields, str(denied)), 400)
        if (account := await self._front.store.read(lambda db: accounts.authenticate(db, key))) is None:
            raise web.HTTPForbidden
        keys = (
            f"<p>Your account key is <code>{key}</code>. Keep it to yourself.</p>\n"
            "<p>On a machine that others use, give the weak key instead. It can work for your account, but not change"
            f" it: <code>{accounts.weak_key(account.id, key)}</code></p>\n"
        )
        return self._page(_panel(f"Welcome, {account.name}", keys) + self._attaching("Now attach", [], key))

    async def _key(self, address: str, fields: Fields) -> str:
        email, password, name, code = (fields.get(each, "") for each in ("email", "password", "name", "invite_code"))
        hashed = password_hash(email.strip(), password)
        if not name:
            return await self._people.look_up(address, email, hashed)
        if len(password) < SHORTEST_PASSWORD:
            raise Denied(AccountError.BAD_PASSWORD, f"The password needs at least {SHORTEST_PASSWORD} characters.")
        return await self._people.create(address, email, hashed, name, code)

    def _form(self, fields: Fields, problem: str = "") -> str:
        url, admission = self._front.url, self._front.admission
        inputs = [
            _input("E-mail address", "email", fields, 'type="email" autocomplete="email" required'),
            _input("Password", "password", {}, 'type="password" autocomplete="current-password" required'),
        ]
        if admission is not Admission.CLOSED:
            inputs.append(_input("Your name, for a new account", "name", fields))
        if admission is Admission.INVITE:
            inputs.append(_input("Invitation code", "invite_code", fields))
        code = "CODE" if admission is Admission.INVITE else None
        create = [] if admission is Admission.CLOSED else [joining.create_line(url, code)]
        alert = f'<p class="banner bad" role="alert">{escape(problem)}</p>\n' if problem else ""
        form = f'<form method="post">\n{"".join(inputs)}<button class="primary">Get my key</button>\n</form>\n'
        getting = _panel("1. Get your key", f"<p>{_WHO[admission]}</p>\n{alert}{form}")
        return _ABOUT + getting + self._attaching("2. Attach", create, "KEY")

    def _attaching(self, title: str, create: list[str], key: str) -> str:
        to_running, to_new = joining.attach_lines(self._front.url, key)
        return _panel(
            title,
            f"<p>In BOINC Manager, choose Tools, Add project, and give <code>{escape(self._front.url)}</code>."
            " Then sign in as an existing user, with your e-mail address and password.</p>\n"
            f"<p>Or, on the command line of a machine where BOINC is running:</p>\n{_lines([*create, to_running])}"
            f"<p>Or, with stoker:</p>\n{_lines([to_new])}",
        )

    def _page(self, content: str, status: int = 200) -> web.Response:
        text = _PAGE.format(name=escape(self._front.name), scheduler=escape(f"{self._front.url}cgi"), content=content)
        body = text.encode(errors="replace")
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=HEADERS)


def _panel(title: str, body: str) -> str:
    head = f"<header><h2>{escape(title)}</h2></header>"
    return f'<section class="panel">\n{head}\n<div class="pad">\n{body}</div>\n</section>\n'


def _input(label: str, name: str, fields: Fields, attributes: str = 'type="text"') -> str:
    return f'<label>{label} <input name="{name}" {attributes} value="{escape(fields.get(name, ""))}"></label>\n'


def _lines(lines: list[str]) -> str:
    return "".join(f"<pre>{escape(line)}</pre>\n" for line in lines)
