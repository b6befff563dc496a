import pytest
from msgspec.structs import replace

from stoker._abi.markup import parse
from stoker._settings import prefs_markup, read_prefs
from stoker._settings.records import Day, Prefs, Reading
from tests.settings.markup import only_problem, tags

SERVED = f"""{tags(source_project="http://a.example/", source_scheduler="http://a.example/cgi", mod_time=1700000000)}
{tags(run_if_user_active="", max_ncpus_pct=50, disk_max_used_gb=20)}
<venue name="home">{tags(max_ncpus_pct=25)}</venue>
<venue name="work">{tags(max_ncpus_pct=75, run_if_user_active=1)}</venue>"""
GENERAL = Prefs(
    source_project="http://a.example/",
    mod_time=1700000000,
    confirm_before_connecting=False,
    max_ncpus_pct=50,
    disk_max_used_gb=20,
)


@pytest.mark.parametrize("venue", ["", "school"])
def test_a_host_without_a_venue_of_its_own_gets_the_general_preferences(prefs, venue):
    assert prefs(SERVED, venue=venue) == Reading(GENERAL)


def test_a_venue_takes_nothing_from_the_general_preferences(prefs):
    expected = replace(GENERAL, max_ncpus_pct=25, disk_max_used_gb=0, run_if_user_active=False)
    assert prefs(SERVED, venue="home") == Reading(expected)


def test_the_override_wins_field_by_field(prefs):
    reading = prefs(SERVED, tags(max_ncpus_pct="12,5 %", start_hour="22:30", end_hour=6, mod_time=1))
    assert reading == Reading(
        replace(GENERAL, max_ncpus_pct=12.5, start_hour=22.5, end_hour=6, override_file_present=True)
    )


def test_a_limit_holds_when_idle_too_unless_the_same_file_says_otherwise(prefs):
    served = tags(max_ncpus_pct=50, niu_max_ncpus_pct=100, cpu_usage_limit=60, niu_cpu_usage_limit=90)
    idle = prefs(served, tags(max_ncpus_pct=25, suspend_cpu_usage=10, niu_suspend_cpu_usage=0)).value.when_idle()
    assert (idle.max_ncpus_pct, idle.cpu_usage_limit, idle.suspend_cpu_usage) == (25, 90, 0)


def test_days_are_overridden_span_by_span(prefs):
    days = [{"day_of_week": 6, "start_hour": 1, "end_hour": 2, "net_end_hour": 4}, {"day_of_week": 0, "end_hour": 9}]
    reading = prefs(tags(day_prefs=days), tags(day_prefs={"day_of_week": 6, "end_hour": 12}))
    assert reading.value.days == [Day(day_of_week=0, end_hour=9), Day(day_of_week=6, end_hour=12, net_end_hour=4)]


def test_zero_or_nothing_is_no_limit(prefs):
    zeros = tags(ram_max_used_busy_pct=0, cpu_usage_limit=0, cpu_scheduling_period_minutes=0, suspend_cpu_usage="")
    expected = Prefs(ram_max_used_busy_pct=100, suspend_cpu_usage=0, override_file_present=True)
    assert prefs(override=zeros) == Reading(expected)


@pytest.mark.parametrize(
    "slip",
    [
        tags(max_ncpus_pct=150),
        "<max_ncpus_pct>10",
        tags(start_hour="late", end_hour=6),
        tags(day_prefs={"day_of_week": 7, "start_hour": 3}),
        tags(day_prefs={"start_hour": 3}),
        "<day_prefs><day_of_week>1</day_of_week><start_hour>3</start_hour>",
    ],
)
def test_a_broken_override_does_not_throw_away_the_projects_preferences(prefs, slip):
    reading = prefs(SERVED, f"{tags(work_buf_min_days=2)}\n{slip}")
    assert only_problem(reading, error=True).startswith("3: ")
    assert reading.best == replace(GENERAL, work_buf_min_days=2, override_file_present=True)


def test_a_projects_slip_does_not_hold_up_the_override(prefs):
    reading = prefs(f"{SERVED}\n{tags(disk_interval='often')}", tags(work_buf_min_days=2))
    assert "<disk_interval> holds `often`" in only_problem(reading, error=False)
    assert reading.value == replace(GENERAL, work_buf_min_days=2, override_file_present=True)


@pytest.mark.parametrize(
    ("override", "said"),
    [
        (tags(max_cpus=4), "stoker does not act on <max_cpus>"),
        (tags(vm_max_used_pct=10), "stoker does not act on <vm_max_used_pct>"),
        (tags(max_ncpu_pct=10), "Did you mean <max_ncpus_pct>?"),
        (tags(ncpus=2), "It belongs in cc_config.xml, in <options>"),
        ('<venue name="home"></venue>', "It belongs in global_prefs.xml"),
    ],
)
def test_a_preference_without_effect_is_reported(prefs, override, said):
    assert said in only_problem(prefs(override=override), error=False)


def test_markup_reads_back_the_same(written):
    days = [Day(day_of_week=0, start_hour=1, end_hour=2), Day(day_of_week=3, net_start_hour=22, net_end_hour=6)]
    idle = {"niu_cpu_usage_limit": 70, "niu_max_ncpus_pct": 80, "niu_suspend_cpu_usage": 0}
    full = replace(GENERAL, days=days, run_on_batteries=True, daily_xfer_period_days=7, **idle)
    assert read_prefs(written("global_prefs.xml", prefs_markup(full)).parent, "") == Reading(full)


def test_markup_spells_out_noes_and_idle_limits():
    written = parse(prefs_markup(Prefs(run_if_user_active=False, max_ncpus_pct=50.0))).root("global_preferences")
    assert (written.get("run_if_user_active"), written.get("niu_max_ncpus_pct")) == ("0", "50.000000")
