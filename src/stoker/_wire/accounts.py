"""The answers of a project's web pages about itself and its accounts. PHP may print its warnings anywhere in them."""

import hashlib
import re
from enum import IntEnum

from msgspec import field

from stoker._abi.markup import Element, MarkupError, block, leaf, leaves, parse
from stoker._wire import codec
from stoker._wire.records import Record

_TAG = re.compile("[a-z][a-z0-9_]{0,63}")
_SERVERS_OWN = ("mod_time", "source_project", "source_scheduler")


class AccountError(IntEnum):
    OTHER = -1
    NOT_MARKUP = -112
    UNKNOWN = -136
    ADDRESS_TAKEN = -137
    DOWN = -183
    BAD_NAME = -188
    BAD_ADDRESS = -205
    BAD_PASSWORD = -206
    CREATION_DISABLED = -208


class Platform(Record, kw_only=True):
    platform_name: str = ""
    user_friendly_name: str | None = None
    plan_class: str | None = None


class Platforms(Record, kw_only=True):
    platforms: list[Platform] = field(default_factory=list, name="platform")


class ProjectConfig(Record, kw_only=True):
    error_num: int | None = None
    error_msg: str | None = None
    name: str | None = None
    master_url: str | None = None
    web_rpc_url_base: str | None = None
    local_revision: int | None = None
    min_passwd_length: int | None = None
    min_client_version: int | None = None
    account_manager: bool = False
    uses_username: bool = False
    account_creation_disabled: bool = False
    client_account_creation_disabled: bool = False
    sched_stopped: bool = False
    web_stopped: bool = False
    ldap_auth: bool = False
    terms_of_use: str | None = None
    terms_of_use_is_html: bool = False
    platforms: Platforms | None = None


class AccountOut(Record, kw_only=True):
    error_num: int | None = None
    error_msg: str | None = None
    authenticator: str | None = None


def read_project_config(body: bytes) -> ProjectConfig:
    return codec.read(_answer(body, "project_config"), ProjectConfig)


def read_account_out(body: bytes) -> AccountOut:
    element = _answer(body, "account_out")
    answer = codec.read(element, AccountOut)
    if not (answer.authenticator or answer.error_num):
        raise MarkupError(element.line, "it holds neither an account key nor an error")
    return answer


def write_error(number: AccountError, message: str) -> str:
    return block("error", leaves(error_num=int(number), error_msg=message))


def password_hash(email: str, password: str) -> str:
    """What a client sends in place of the password."""
    return hashlib.md5((password + email.lower()).encode(errors="replace")).hexdigest()


def plain_preferences(markup: str, tag: str) -> str:
    """What stands between the tags, written anew: clients copy it unread into files, so only numbers pass.

    Raises MarkupError.
    """
    document = parse(markup)
    if document.flaws:
        raise MarkupError(document.flaws[0].element.line, document.flaws[0].problem)
    return "".join(
        block(each.tag, map(_preference, each.children)) if each.tag == "day_prefs" else _preference(each)
        for each in document.root(tag).children
        if each.tag not in _SERVERS_OWN
    )


def _preference(element: Element) -> str:
    if element.children or not _TAG.fullmatch(element.tag) or element.tag.endswith("_preferences"):
        raise MarkupError(element.line, f"<{element.tag[:40]}> is not a preference that this project keeps")
    value = codec.number(element) if element.text else True
    if value is None or not 0 <= value < 1e15:
        raise MarkupError(element.line, f"<{element.tag}> is out of range")
    return leaf(element.tag, value if value is True or value % 1 else int(value))


def _answer(body: bytes, tag: str) -> Element:
    document = parse(body)
    return document.root("error" if document.find("error") and not document.find(tag) else tag)
