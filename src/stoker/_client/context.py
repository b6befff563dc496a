"""What every part of the client works with."""

from dataclasses import dataclass, field

from stoker._client.clock import Clock
from stoker._client.datadir import DataDir
from stoker._client.log import Log
from stoker._client.state import State
from stoker._model.devices import Device, DeviceId
from stoker._settings.cards import CardNumbers
from stoker._settings.records import Options, Prefs


@dataclass(slots=True)
class Context:
    """The settings are replaced when their files are read again, so look them up at each use."""

    folder: DataDir
    state: State
    log: Log
    clock: Clock = field(default_factory=Clock)
    options: Options = field(default_factory=Options)
    prefs: Prefs = field(default_factory=Prefs)
    devices: dict[DeviceId, Device] = field(default_factory=dict)  # every card that has been seen, as last read
    numbers: CardNumbers = field(default_factory=CardNumbers)  # updated whenever `devices` is
