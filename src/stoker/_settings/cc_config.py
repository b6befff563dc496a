"""Reads cc_config.xml, and writes it for the tools that edit it.

A rule about cards that has an error in it is left out whole, since the rest of it would name other cards.
"""

from pathlib import Path

from msgspec.structs import asdict, fields, replace

from stoker._abi.markup import block, leaf
from stoker._model.devices import VENDORS
from stoker._settings import support
from stoker._settings.records import CardHeat, CardName, Declared, Exclusion, Options, Proxy, Reading, Reservation
from stoker._settings.shapes import CC_CONFIG
from stoker._settings.sheet import Block, Sheet
from stoker._wire.records import name_of, resource_of

_IGNORE_TAG_OF = {kind: tag for tag, kind in reversed(support.IGNORE_TAGS.items())}
_USUAL_TYPES = ("NVIDIA", "ATI", "AMD", "intel_gpu")
_COMPOSITE = ("declared", "exclusions", "heat_limits", "ignored", "log_flags", "others", "proxy", "reservations")
_PLAIN = {each.encode_name: each.name for each in fields(Options) if each.name not in _COMPOSITE}


def read_cc_config(path: Path, text: str | None = None) -> Reading[Options]:
    """With `text`, that is read in the place of the file."""
    sheet = Sheet(path, CC_CONFIG, text)
    given, flags = sheet.root.part("options"), sheet.root.part("log_flags")
    options = Options(
        **{name: given[tag] for tag, name in _PLAIN.items() if tag in given},
        declared=_declared(sheet, given.each("coproc")),
        exclusions=[
            Exclusion(url=each["url"], cards=card_name(sheet, each), app=each.get("app"))
            for each in given.each("exclude_gpu")
            if sheet.complete(each, "url") and each.sound
        ],
        heat_limits=[
            CardHeat(cards=card_name(sheet, each), max_temperature=each["max_temperature"])
            for each in given.each("gpu_temperature")
            if sheet.complete(each, "max_temperature") and each.sound
        ],
        reservations=[
            Reservation(cards=card_name(sheet, each), program=each["program"])
            for each in given.each("reserve_gpu")
            if sheet.complete(each, "program") and each.sound
        ],
        ignored=_ignored(given),
        proxy=_proxy(given.part("proxy_info")),
        log_flags={tag: on for tag, on in flags.items() if on != (tag in support.ALWAYS_SO_LOG_FLAGS)},
        others=[(tag, value) for tag in support.ALWAYS_SO_OPTIONS for value in given.each(tag) if value],
    )
    for tag, default in support.NOT_ACTED_ON_OPTIONS.items():
        if given.get(tag, default) != default:
            options.others.append((tag, given[tag]))
            sheet.warn(given.lines[tag], f"stoker does not act on <{tag}>, so it has no effect. You can remove it")
    for tag, on in options.log_flags.items():
        effect = "stoker has no such log" if on else "stoker always logs this"
        sheet.warn(flags.lines[tag], f"{effect}, so the log flag <{tag}> has no effect. You can remove it")
    return Reading(options, sheet.problems)


def card_name(sheet: Sheet, given: Block) -> CardName:
    number = given.get("device_num", -1)
    kind = name_of(resource_of(given["type"])) if "type" in given else None
    if (
        kind
        and resource_of(kind).lower() not in (*VENDORS, "apple_gpu")
        and (near := sheet.closest(kind, _USUAL_TYPES))
    ):
        words = f"only a declared <coproc> can be of the type `{kind[:40]}`, so without one this block has no effect"
        sheet.warn(given.lines["type"], f"{words}. Did you mean {near}?")
    return CardName(type=kind, device_num=None if number < 0 else number, uuid=given.get("uuid"))


def _ignored(given: Block) -> list[CardName]:
    named = [(kind, card) for tag, kind in support.IGNORE_TAGS.items() for card in given.each(tag)]
    uuids = [card for _, card in named if isinstance(card, str)] + given.each("ignore_gpu")
    numbered = [CardName(type=kind, device_num=card) for kind, card in named if isinstance(card, int)]
    return numbered + [CardName(uuid=uuid) for uuid in uuids]


def _declared(sheet: Sheet, blocks: list[Block]) -> list[Declared]:
    found: dict[str, Declared] = {}
    for given in blocks:
        if not (sheet.complete(given, "type", "count") and given.sound):
            continue
        one = Declared(**given)
        kind, numbers = resource_of(one.type), one.device_nums
        if kind == "cpu":
            sheet.error(given.line, "a <coproc> cannot be of the type CPU, so it cannot be used. Set <ncpus> instead")
        elif kind in found:
            sheet.error(given.line, f"`{one.type[:40]}` is declared twice, so its count is unclear. Keep one <coproc>")
        elif numbers and not len(numbers) == len(set(numbers)) == one.count:
            mend = f"List {one.count} different numbers, or change <count>"
            sheet.error(given.lines["device_nums"], f"<device_nums> does not fit <count>, so it cannot be used. {mend}")
        else:
            found[kind] = one
    return list(found.values())


def _proxy(given: Block) -> Proxy | None:
    """In this file it is naming a server that turns it on. The Manager writes the block empty."""
    if not given.sound or not given.only("http_server_name", "socks_server_name"):
        return None
    return replace(
        Proxy(**given),
        use_http_proxy="http_server_name" in given,
        use_socks_proxy="socks_server_name" in given,
        use_http_auth="http_user_name" in given,
    )


def options_markup(options: Options) -> str:
    """All that differs from the defaults.

    The Manager's parser skips a tag that it does not know, but loses its place at a known one that holds the wrong
    kind of value. So a UUID goes in <ignore_gpu>, and a whole number has no decimals.
    """
    defaults = Options()
    parts = []
    for tag, name in _PLAIN.items():
        if (value := getattr(options, name)) != getattr(defaults, name):
            parts += [exact_leaves(**{tag: each}) for each in (value if isinstance(value, list) else [value])]
    parts += [exact_leaves(**{tag: value}) for tag, value in options.others]
    for card in options.ignored:
        parts.append(leaf("ignore_gpu", card.uuid) or leaf(_IGNORE_TAG_OF[card.type or ""], card.device_num))
    for one in options.declared:
        numbers = " ".join(map(str, one.device_nums)) or None
        parts.append(block("coproc", exact_leaves(**asdict(one) | {"device_nums": numbers})))
    for rule in options.exclusions:
        parts.append(block("exclude_gpu", exact_leaves(url=rule.url, app=rule.app, **asdict(rule.cards))))
    for heat in options.heat_limits:
        parts.append(block("gpu_temperature", exact_leaves(max_temperature=heat.max_temperature, **asdict(heat.cards))))
    for kept in options.reservations:
        parts.append(block("reserve_gpu", exact_leaves(program=kept.program, **asdict(kept.cards))))
    if options.proxy:
        parts.append(block("proxy_info", exact_leaves(**asdict(options.proxy))))
    return block("cc_config", block("log_flags", exact_leaves(**options.log_flags)), block("options", parts))


def exact_leaves(**values: str | float | bool | None) -> str:
    def spelt(value: str | float) -> str:
        return value if isinstance(value, str) else repr(float(value)).removesuffix(".0")

    return "".join(leaf(tag, spelt(value)) for tag, value in values.items() if value is not None)


def with_own_options(edited: Options, old: Options) -> Options:
    """Puts back what a tool that knows only the stock client's options has dropped in editing `old`.

    Such a tool keeps an exclusion but not its UUID, which would turn it on every card. The Manager also
    drops <device_name> and <non_gpu>.
    """
    defaults = Options()
    own = ("device_name", "frozen_seconds", "heat_limits", "max_cpu_temperature", "quit_grace_seconds", "reservations")
    lost = {name: getattr(old, name) for name in own if getattr(edited, name) == getattr(defaults, name)}
    unclaimed = [rule for rule in old.exclusions if rule.cards.uuid and rule not in edited.exclusions]
    exclusions = []
    for rule in edited.exclusions:
        original = next((each for each in unclaimed if _without_uuid(each) == _without_uuid(rule)), None)
        if original and not rule.cards.uuid:
            unclaimed.remove(original)
            rule = original
        exclusions.append(rule)
    by_uuid = [] if any(name.uuid for name in edited.ignored) else [name for name in old.ignored if name.uuid]
    not_gpus = {one.type for one in old.declared if one.non_gpu}
    declared = [replace(one, non_gpu=one.non_gpu or one.type in not_gpus) for one in edited.declared]
    return replace(edited, declared=declared, exclusions=exclusions, ignored=edited.ignored + by_uuid, **lost)


def _without_uuid(rule: Exclusion) -> tuple[object, ...]:
    """The tool also respells the URL."""
    return rule.url.rpartition("://")[2].strip("/").lower(), rule.app, rule.cards.type, rule.cards.device_num
