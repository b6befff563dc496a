"""Asks a project about itself, and looks up or creates an account. Every answer is rewritten, never passed on."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from stoker._abi.markup import MarkupError
from stoker._client.datadir import canonical
from stoker._client.net.web import Web, WebError
from stoker._wire import codec
from stoker._wire.accounts import AccountOut, ProjectConfig, read_account_out, read_project_config
from stoker._wire.urls import url_problem

_LIMIT = 1 << 20
_NO_CONNECTION, _NOT_MARKUP, _BAD_URL = -184, -112, -189


async def project_config(web: Web, url: str) -> str:
    return codec.write("project_config", await _config(web, canonical(url)))


async def account(web: Web, url: str, create: bool, fields: Mapping[str, str]) -> str:
    """`fields` are the query's, such as `email_addr` and `passwd_hash`."""
    url = canonical(url)
    if problem := url_problem(url):
        answer = AccountOut(error_num=_BAD_URL, error_msg=f"The project's URL {problem}")
    else:
        page = "create_account.php" if create else "lookup_account.php"
        query = urlencode({name: value for name, value in fields.items() if value}, quote_via=quote)
        answer = await _account(web, f"{_base(url, await _config(web, url))}{page}?{query}")
    return codec.write("account_out", answer)


def _base(url: str, config: ProjectConfig) -> str:
    """A project may keep its account pages elsewhere, but may not lead a password from HTTPS to HTTP."""
    base = canonical(config.web_rpc_url_base or url)
    return url if url_problem(base) or (url.startswith("https:") and not base.startswith("https:")) else base


async def _config(web: Web, url: str) -> ProjectConfig:
    if problem := url_problem(url):
        return ProjectConfig(error_num=_BAD_URL, error_msg=f"The project's URL {problem}")
    try:
        return read_project_config((await web.get(f"{url}get_project_config.php", limit=_LIMIT)).body)
    except WebError as error:
        return ProjectConfig(error_num=_NO_CONNECTION, error_msg=str(error))
    except MarkupError as error:
        return ProjectConfig(error_num=_NOT_MARKUP, error_msg=_unreadable(error))


async def _account(web: Web, url: str) -> AccountOut:
    try:
        return read_account_out((await web.get(url, limit=_LIMIT)).body)
    except WebError as error:
        return AccountOut(error_num=_NO_CONNECTION, error_msg=str(error))
    except MarkupError as error:
        return AccountOut(error_num=_NOT_MARKUP, error_msg=_unreadable(error))


def _unreadable(error: MarkupError) -> str:
    return f"The answer is not that of a BOINC project: {error.problem}"
