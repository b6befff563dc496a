"""The user's preferences and options, put in the core's terms."""

from stoker._client.context import Context
from stoker._model.devices import DeviceId, Machine
from stoker._model.events import Preferences
from stoker._model.units import DAY_S
from stoker._model.work import WHOLE, Share


def preferences(
    context: Context, machine: Machine, cpus_pct: float, ram_fraction: float, ignored: frozenset[DeviceId]
) -> Preferences:
    """The two figures are the limits in force, which depend on whether the machine is in use."""
    options, prefs = context.options, context.prefs
    most_cpus_pct = max(prefs.max_ncpus_pct or 100, prefs.when_idle().max_ncpus_pct or 100)
    most_ram_pct = max(prefs.ram_max_used_busy_pct or 100, prefs.ram_max_used_idle_pct or 100)
    return Preferences(
        max_cpus=_cpus(machine, cpus_pct) if 0 < cpus_pct < 100 else None,
        cpu_ceiling=_cpus(machine, most_cpus_pct),
        max_ram_bytes=int(machine.ram_bytes * ram_fraction) or None,
        ram_ceiling_bytes=int(machine.ram_bytes * most_ram_pct / 100) or None,
        least_buffer_s=prefs.work_buf_min_days * DAY_S,
        extra_buffer_s=prefs.work_buf_additional_days * DAY_S,
        time_slice_s=prefs.cpu_scheduling_period_minutes * 60,
        keep_in_memory=prefs.leave_apps_in_memory,
        minimal_work=options.fetch_minimal_work,
        fetch_on_update=options.fetch_on_update,
        frozen_s=options.frozen_seconds,
        ignored=ignored,
        card_temperatures_c={
            card.id: limit.max_temperature
            for limit in options.heat_limits
            for card in context.numbers.matching(limit.cards)
        },
    )


def _cpus(machine: Machine, percent: float) -> Share:
    return max(1, int(machine.cores * percent / 100 + 1e-6)) * WHOLE
