"""The answers of a project's web pages about itself and its accounts. PHP may print its warnings anywhere in them."""

from msgspec import field

from stoker._abi.markup import Element, MarkupError, parse
from stoker._wire import codec
from stoker._wire.records import Record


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


def _answer(body: bytes, tag: str) -> Element:
    document = parse(body)
    return document.root("error" if document.find("error") and not document.find(tag) else tag)
