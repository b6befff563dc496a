import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from stoker._abi.markup import parse
from stoker._settings import options_markup, read_cc_config, read_prefs, with_own_options
from stoker._settings.records import CardHeat, CardName, Declared, Exclusion, Options, Proxy, Reservation
from tests.settings.markup import only_problem, tags
from tests.settings.test_manual import OWN

URL = "https://a.example/"
FULL = tags(
    ncpus=6,
    alt_platform=["i686-pc-linux-gnu", "x86_64-unknown-linux-gnu"],
    device_name="R&amp;D &lt;1&gt;",
    exclusive_app="blender",
    exclusive_gpu_app=["game", "other game"],
    ignore_tty="/dev/pts",
    http_transfer_timeout=90,
    start_delay=2.5,
    ignore_cuda_dev=1,
    ignore_ati_dev=0,
    ignore_nvidia_dev="GPU-12ab",
    ignore_gpu="0000:03:00.0",
    coproc={"type": "miner_asic", "count": 2, "device_nums": "4 7", "peak_flops": "1e12", "non_gpu": ""},
    exclude_gpu=[
        {"url": URL, "type": "CUDA", "device_num": 2, "app": "big"},
        {"url": URL, "uuid": "GPU-34cd"},
        {"url": "http://b.example/", "device_num": -1},
    ],
    gpu_temperature=[{"max_temperature": 85}, {"max_temperature": 70, "uuid": "04:00"}],
    reserve_gpu={"program": "game", "device_num": 1},
    max_cpu_temperature=90,
    quit_grace_seconds=5,
    proxy_info={"http_server_name": "proxy.example", "http_server_port": 3128, "http_user_name": "me"},
    use_all_gpus=1,
    http_1_0=1,
    rec_half_life_days=1,
)


def reread(text):
    return read_cc_config(Path("cc_config.xml"), text).value


def test_every_kind_of_option_is_read(options):
    assert options(FULL).value == Options(
        ncpus=6,
        alt_platforms=["i686-pc-linux-gnu", "x86_64-unknown-linux-gnu"],
        device_name="R&D <1>",
        exclusive_apps=["blender"],
        exclusive_gpu_apps=["game", "other game"],
        ignored_ttys=["/dev/pts"],
        http_transfer_timeout=90,
        start_delay=2.5,
        ignored=[
            CardName(type="NVIDIA", device_num=1),
            CardName(type="ATI", device_num=0),
            CardName(uuid="GPU-12ab"),
            CardName(uuid="0000:03:00.0"),
        ],
        declared=[Declared(type="miner_asic", count=2, device_nums=(4, 7), peak_flops=1e12, non_gpu=True)],
        exclusions=[
            Exclusion(url=URL, cards=CardName(type="NVIDIA", device_num=2), app="big"),
            Exclusion(url=URL, cards=CardName(uuid="GPU-34cd")),
            Exclusion(url="http://b.example/", cards=CardName()),
        ],
        reservations=[Reservation(cards=CardName(device_num=1), program="game")],
        heat_limits=[
            CardHeat(cards=CardName(), max_temperature=85),
            CardHeat(cards=CardName(uuid="04:00"), max_temperature=70),
        ],
        max_cpu_temperature=90,
        quit_grace_seconds=5,
        proxy=Proxy(
            use_http_proxy=True,
            use_http_auth=True,
            http_server_name="proxy.example",
            http_server_port=3128,
            http_user_name="me",
        ),
        others=[("use_all_gpus", True), ("http_1_0", True), ("rec_half_life_days", 1)],
    )


def test_an_option_without_effect_is_reported_once_and_one_that_is_always_so_never(options):
    reading = options(tags(use_all_gpus=1, no_info_fetch=1, prioritize_gpu=1, no_opencl=[1, 1], http_1_0=0))
    assert only_problem(reading, error=False).startswith("6: stoker does not act on <no_opencl>")


def test_only_log_flags_that_ask_for_a_change_are_reported(written):
    flags = {"task": 1, "file_xfer": 0, "task_debug": 0, "cpu_sched": 1}
    reading = read_cc_config(written("cc_config.xml", tags(cc_config={"log_flags": flags})))
    assert [problem.text.partition(" has no effect")[0] for problem in reading.problems] == [
        "stoker always logs this, so the log flag <file_xfer>",
        "stoker has no such log, so the log flag <cpu_sched>",
    ]
    assert reread(options_markup(reading.value)).log_flags == {"file_xfer": False, "cpu_sched": True}


def test_defaults_spelt_out_as_the_manager_does_give_no_noise(options):
    text = tags(
        allow_gui_rpc_get=0,
        force_auth="default",
        http_transfer_timeout=300,
        http_transfer_timeout_bps=10,
        max_overdue_days="-1.000000",
        max_stderr_file_size="0.000000",
        ncpus=-1,
        process_priority=-1,
        proxy_info={"socks_server_name": "", "socks_server_port": 80, "http_server_name": "", "no_autodetect": 0},
        rec_half_life_days="10.000000",
        save_stats_days=30,
        start_delay="0.000000",
        use_all_gpus=0,
    )
    assert (options(text).value, options(text).problems) == (Options(), ())


def test_the_files_of_debians_package_give_no_noise():
    folder = Path("/etc/boinc-client")
    if not folder.is_dir():
        pytest.skip("needs the package boinc-client")
    assert read_cc_config(folder / "cc_config.xml").problems == read_prefs(folder, "").problems == ()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"exclude_gpu": {"device_num": 0}}, "<exclude_gpu> has no <url>"),
        ({"exclude_gpu": {"url": URL, "device_num": "1,0"}}, "the number of one card"),
        ({"exclude_gpu": {"url": URL, "device_num": ""}}, "<device_num> holds nothing"),
        ({"exclude_gpu": {"url": URL, "uuid": "RTX 3090"}}, "a card's UUID"),
        ({"ignore_nvidia_dev": "0 1"}, "repeat the tag"),
        ({"ignore_gpu": 1}, "a card's UUID"),
        ({"gpu_temperature": {"uuid": "12ab"}}, "has no <max_temperature>"),
        ({"gpu_temperature": {"max_temperature": 60, "device_num": "x"}}, "the number of one card"),
        ({"reserve_gpu": {"device_num": 1}}, "has no <program>"),
        ({"coproc": {"type": "asic"}}, "has no <count>"),
        ({"coproc": {"type": "cpu", "count": 1}}, "Set <ncpus> instead"),
        ({"coproc": {"type": "asic", "count": 2, "device_nums": "1 1"}}, "List 2 different numbers"),
        ({"proxy_info": {"http_server_name": "p", "http_server_port": "PORT"}}, "from 0 to 65535"),
    ],
)
def test_a_rule_with_an_error_is_left_out_whole(options, given, said):
    reading = options(tags(**given))
    assert said in only_problem(reading, error=True)
    assert reading.best == Options()


def test_a_device_declared_twice_is_an_error(options):
    assert "declared twice" in only_problem(options(tags(coproc=[{"type": "asic", "count": 1}] * 2)), error=True)


def test_a_password_is_not_repeated_in_a_problem(options):
    reading = options(tags(proxy_info={"http_user_passwd": "secret&#1;"}))
    assert "secret" not in only_problem(reading, error=True)


def test_markup_reads_back_the_same(options):
    full = options(FULL).value
    assert reread(options_markup(full)) == full
    assert reread(options_markup(Options())) == Options()


def test_markup_has_plain_integers_where_the_manager_needs_them(options):
    written = parse(options_markup(options(FULL).value)).root("cc_config").find("options")
    assert written.get("http_transfer_timeout") == "90"
    assert [each.text for each in written.all("ignore_nvidia_dev")] == ["1"]


def test_our_own_options_outlast_a_tool_that_drops_them(options):
    old = options(FULL).value
    own = "|".join(("uuid", "device_name", "non_gpu", *OWN))
    stripped = re.sub(rf"(?s)<({own})>.*?</\1>", "", options_markup(old)).replace("<ncpus>6", "<ncpus>2")
    assert with_own_options(reread(stripped), old) == replace(old, ncpus=2)


def test_a_tool_may_remove_an_exclusion_or_change_our_own_options(options):
    old = options(FULL).value
    edited = replace(old, exclusions=[], max_cpu_temperature=80, ignored=[CardName(uuid="56ef")])
    assert with_own_options(edited, old) == edited
