"""The `host_info` and `coprocs` blocks. They never offer VirtualBox, Docker or WSL, whose apps stoker cannot run."""

import asyncio
import contextlib
import secrets
import shutil
import socket
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict, astuple, replace

from stoker._client.context import Context
from stoker._client.host import coprocs, speed, system
from stoker._client.host.cards import each_card
from stoker._client.host.fitting import fitted
from stoker._client.host.platforms import native_platforms
from stoker._model.devices import Device, DeviceId
from stoker._model.projects import Ask, Resource
from stoker._settings import prefs_markup
from stoker._settings.records import Prefs
from stoker._system import machine
from stoker._system.interfaces import outward_address
from stoker._wire import codec
from stoker._wire.cards import write_cards
from stoker._wire.host import HostInfo
from stoker._wire.records import resource_of

_SHARED_S = 30


class HostFacts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._platforms = native_platforms()
        self._prefs: tuple[Prefs, str] | None = None
        self.read_machine()
        if not context.state.identity.host_cpid:
            context.state.identity.host_cpid = secrets.token_hex(16)
            context.state.save(context.state.identity)

    def read_machine(self) -> None:
        self._lasting, self._cores = system.lasting_facts(), machine.cores()
        self._basis: object = None
        self._for_tasks: dict[tuple[DeviceId, ...], str] = {}

    @property
    def platforms(self) -> list[str]:
        """The main one first. `no_alt_platform` leaves out those that are found, not those that the user names."""
        options = self._context.options
        found = self._platforms[:1] if options.no_alt_platform else self._platforms
        return list(dict.fromkeys([*found, *options.alt_platforms]))

    @property
    def cores(self) -> int:
        return self._context.options.ncpus if self._context.options.ncpus > 0 else self._cores

    def markup(self) -> str:
        return self._with_coprocs(self._cards(), private=False)

    def markup_for(self, cards: Sequence[Device]) -> str:
        """For a task that sees only those cards. Short tasks share one, with its free disk space and address."""
        context, key = self._context, tuple(card.id for card in cards)
        basis = time.monotonic() // _SHARED_S, astuple(context.options), astuple(context.state.identity)
        if basis != self._basis:
            self._basis, self._for_tasks = basis, {}
        if key not in self._for_tasks:
            self._for_tasks[key] = self._with_coprocs(cards, context.options.suppress_net_info)
        return self._for_tasks[key]

    def prefs_markup(self) -> str:
        if self._prefs is None or self._prefs[0] != self._context.prefs:
            self._prefs = replace(self._context.prefs), prefs_markup(self._context.prefs)
        return self._prefs[1]

    def request_markup(self, asks: Mapping[Resource, Ask]) -> str:
        cards, options = self._cards(), self._context.options
        info = codec.write("host_info", self._info(cards, options.suppress_net_info))
        stock = codec.write("coprocs", coprocs.describe(cards, options.declared, asks))
        return info + stock + write_cards(each_card(cards, asks))

    async def benchmark(self) -> None:
        speeds = await asyncio.to_thread(speed.estimate)
        identity = self._context.state.identity
        identity.p_fpops, identity.p_iops, identity.p_calculated = *speeds, time.time()
        self._context.state.save(identity)

    def _with_coprocs(self, cards: Sequence[Device], private: bool) -> str:
        info = self._info(cards, private)
        info.coprocs = coprocs.describe(cards, self._context.options.declared, None)
        return codec.write("host_info", info)

    def _info(self, cards: Sequence[Device], private: bool) -> HostInfo:
        context = self._context
        info = replace(
            self._lasting,
            **asdict(context.state.identity),
            timezone=time.localtime().tm_gmtoff,
            p_ncpus=self.cores,
            n_usable_coprocs=len(cards),
        )
        if not private:
            info.domain_name = fitted(context.options.device_name or socket.gethostname())
            info.ip_addr = outward_address()
        with contextlib.suppress(OSError):
            info.d_total, _, info.d_free = shutil.disk_usage(context.folder.root)
        return info

    def _cards(self) -> list[Device]:
        """Those that may be given work, now or once a passing fault has cleared."""
        context, options = self._context, self._context.options
        ignored = {card.id for name in options.ignored for card in context.numbers.matching(name)}
        not_gpus = {resource_of(each.type) for each in options.declared if each.non_gpu}
        cards = [
            card
            for card in context.devices.values()
            if not (card.hidden_by or card.lost or card.id in ignored)
            and (card.kind in not_gpus or not options.no_gpus)
        ]
        return sorted(cards, key=context.numbers.of)
