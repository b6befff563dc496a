"""The operations that give an order. Each is answered once the order has been acted on and stored."""

from msgspec.structs import replace

from stoker._abi.markup import Element, block, leaves
from stoker._client.controls import Activities, ProjectOrder, ResultOrder
from stoker._client.host.fitting import fitted
from stoker._client.rpc.session import Session, flag, number
from stoker._client.rpc.text import SUCCESS
from stoker._model.errors import InputError
from stoker._settings.records import Proxy
from stoker._wire import codec
from stoker._wire.records import RunMode

_MODES = {"always": RunMode.ALWAYS, "auto": RunMode.AUTO, "never": RunMode.NEVER, "restore": None}


async def done(session: Session) -> str:
    await session.controls.settled()
    return SUCCESS


async def project(session: Session, request: Element, order: ProjectOrder) -> str:
    session.controls.order_project(session.project(request.get("project_url")), order)
    return await done(session)


async def result(session: Session, request: Element, order: ResultOrder) -> str:
    owner, name = session.project(request.get("project_url")), request.get("name")
    if name not in owner.results:
        raise InputError(f"No such task: {name}")
    session.controls.order_result(owner, owner.results[name], order)
    return await done(session)


async def transfer(session: Session, request: Element, retry: bool) -> str:
    owner, name = session.project(request.get("project_url")), request.get("filename")
    if (file := owner.files.get(name)) is None or file.transfer is None:
        raise InputError(f"No such transfer: {name}")
    (session.controls.retry_transfer if retry else session.controls.abort_transfer)(owner, file)
    return await done(session)


async def mode(session: Session, request: Element, of: Activities) -> str:
    named = [mode for tag, mode in _MODES.items() if flag(request, tag)]
    if len(named) != 1:
        raise InputError("Give one mode: always, auto, never or restore")
    if (duration_s := number(request, "duration")) < 0:
        raise InputError("The duration is negative. Give seconds, or 0 for good")
    session.controls.set_mode(of, named[0], duration_s)
    return await done(session)


def get_proxy(session: Session, _: Element) -> str:
    proxy = session.context.state.proxy
    numeric = leaves(socks5_remote_dns=int(proxy.socks5_remote_dns), no_autodetect=1)
    return block("proxy_info", codec.contents(replace(proxy, socks5_remote_dns=False)), numeric)


async def set_proxy(session: Session, request: Element) -> str:
    if (settings := request.find("proxy_info")) is None:
        raise InputError("The request has no <proxy_info>")
    session.context.state.save(codec.read(settings, Proxy))
    return await done(session)


async def set_host_info(session: Session, request: Element) -> str:
    """Only the product's name. The rest of that request is for Android."""
    if not (name := (request.find("host_info") or request).get("product_name")):
        raise InputError("Only <product_name> can be set. For the host's name, use <device_name> in cc_config.xml")
    state = session.context.state
    state.save(replace(state.identity, product_name=fitted(name)))
    return await done(session)


async def reset_host_info(session: Session, _: Element) -> str:
    session.parts.host.read_machine()
    return await done(session)


async def read_config(session: Session, _: Element) -> str:
    session.controls.reread_config()
    return await done(session)


async def read_prefs(session: Session, _: Element) -> str:
    session.controls.reread_prefs()
    return await done(session)


async def network_available(session: Session, _: Element) -> str:
    session.controls.network_available()
    return await done(session)


async def run_benchmarks(session: Session, _: Element) -> str:
    session.controls.run_benchmarks()
    return await done(session)


def quit_client(session: Session, _: Element) -> str:
    """Answered at once, while there is still a connection."""
    session.controls.quit()
    return SUCCESS
