from stoker._client.context import Context
from stoker._client.limits import preferences
from stoker._model.devices import Machine
from stoker._model.work import WHOLE
from stoker._settings.records import Prefs


def test_the_core_hears_of_the_limits_in_force_and_of_the_most_that_they_get():
    prefs = Prefs(max_ncpus_pct=25, niu_max_ncpus_pct=75, ram_max_used_busy_pct=50, ram_max_used_idle_pct=90)
    told = preferences(Context(None, None, None, prefs=prefs), Machine(8, 1000), 25, 0.5, frozenset())
    assert (told.max_cpus, told.cpu_ceiling) == (2 * WHOLE, 6 * WHOLE)
    assert (told.max_ram_bytes, told.ram_ceiling_bytes) == (500, 900)
