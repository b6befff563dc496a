"""The scheduler of a directory where nothing is running, as it would be after its first step."""

import time

from stoker._client.context import Context
from stoker._client.host import HostFacts
from stoker._client.work.roll import Roll
from stoker._client.work.shaping import Shaper
from stoker._core import Host
from stoker._doctor.cards import Probed
from stoker._emulator.shaping import idle_preferences
from stoker._local.feeding import Feeder
from stoker._model import events as e
from stoker._model.devices import DeviceId, Machine
from stoker._station import moment
from stoker._station.moment import Moment
from stoker._store import Project
from stoker._system import machine
from stoker._wire.records import ResultState, RunMode
from stoker._wording.advice import Reader
from stoker._wording.projects import Names

Orders = dict[DeviceId, e.Order]


def of_batch(project: Project | None, probed: Probed, orders: Orders) -> Moment:
    """With no project, the machine alone."""
    batches = project.batches() if project else []
    news = Feeder(project, batches[0]).feed() if project and batches else []
    return _first_step([e.MachineChanged(Machine(machine.cores(), machine.memory()[0])), *news], probed, orders)


def of_client(context: Context, probed: Probed, orders: Orders) -> Moment:
    state, devices = context.state, list(probed.inventory.devices)
    context.devices = {device.id: device for device in devices}
    context.numbers.remembered |= state.numbering.numbers
    context.numbers.update(devices, context.options.declared)
    host, roll = HostFacts(context), Roll(state)
    shaper, here = Shaper(context, host), Machine(host.cores, machine.memory()[0])
    never = e.Pause(e.Cause.USER, endless=True)
    modes = state.modes.user_run_request, state.modes.user_gpu_request, state.modes.user_network_request
    tasks, gpu_tasks, network = (never if mode == RunMode.NEVER else None for mode in modes)
    news: list[e.Event] = [
        e.MachineChanged(here),
        e.PreferencesChanged(idle_preferences(context, here, devices)),
        e.ActivityChanged(e.Activity(tasks=tasks, gpu_tasks=gpu_tasks, network=network)),
    ]
    for project in state.projects.values():
        news.append(e.ProjectChanged(shaper.project(project), project.standing, tuple(project.lessons.values())))
        results = [
            x for x in project.results.values() if x.state <= ResultState.READY and x.wu_name in project.workunits
        ]
        news.append(e.TasksArrived(tuple(shaper.task(roll.id(project, x), project, x) for x in results)))
    return _first_step(news, probed, orders, Reader.VOLUNTEER, roll.name)


def _first_step(
    news: list[e.Event], probed: Probed, orders: Orders, reader: Reader = Reader.BATCH, names: Names = str
) -> Moment:
    now, host, devices = time.time(), Host(), probed.inventory.devices
    others = dict.fromkeys(process.pid for device in devices for process in device.processes or ())
    cards: list[e.Event] = [e.DevicesChanged(devices, now, others)]
    cards += [e.DeviceChecked(device, checkup) for device, checkup in probed.checkups.items()]
    cards += [e.UserAsked(device.id, orders[device.id]) for device in devices if device.id in orders]
    host.handle(now, [*cards, *news])
    return moment.take(host, now, reader, names)
