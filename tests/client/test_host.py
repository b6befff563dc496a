import os
import platform
import re
import shutil

import pytest

from stoker._abi.markup import parse
from stoker._client.host import Disk, HostFacts, platforms, system
from stoker._devices import Monitor
from stoker._model.projects import Ask
from stoker._settings.records import CardName, Declared
from stoker._wire import codec
from stoker._wire.host import Coprocs, HostInfo, PciInfo
from stoker._wire.records import Account, ActiveTask
from tests.support import net
from tests.support.driver import card
from tests.support.net import captured

rig = net.rig

GB = 1 << 30
STOCK = parse(captured("21-sched-gpu-work-with-other_results.request")).root("scheduler_request")


def host_with(rig, driver, **env):
    async def look():
        monitor = Monitor(
            {each.type: each.count for each in rig.context.options.declared}, os.environ | driver.env | env
        )
        try:
            return (await monitor.read()).devices
        finally:
            await monitor.close()

    rig.context.devices = {device.id: device for device in rig.run(look())}
    rig.context.numbers.update(rig.context.devices.values())
    return HostFacts(rig.context)


def info_in(markup):
    return codec.read(parse(markup).root("host_info"), HostInfo)


def requested(host, **asks):
    return codec.read(parse(host.request_markup(asks)).root("coprocs"), Coprocs)


def tags(element):
    return {child.tag for child in element.children}


def test_a_request_has_the_stock_fields_but_offers_no_container_and_no_opencl_on_the_cpu(rig, any_driver):
    any_driver.install(card(free_mib=100), card(free_mib=100))
    markup = host_with(rig, any_driver).request_markup({"nvidia": Ask(seconds=600, instances=2, delay_s=5)})
    ours = parse(markup)
    assert tags(STOCK.find("host_info")) - tags(ours.root("host_info")) == {"wsl_available", "opencl_cpu_prop"}
    assert tags(STOCK.find("coprocs").find("coproc_cuda")) <= tags(ours.root("coprocs").find("coproc_cuda"))
    assert not re.search("<(virtualbox|docker|wsl)", markup)
    cuda = codec.read(ours.root("coprocs"), Coprocs).nvidia
    assert (cuda.count, cuda.req_secs, cuda.req_instances, cuda.estimated_delay) == (2, 600, 2, 5)
    assert (cuda.cuda_version, cuda.driver_version, cuda.major, cuda.minor) == (13000, 58065, 8, 9)
    assert (cuda.multiprocessors, cuda.clock_khz, cuda.peak_flops) == (64, 1_800_000, 29491200000000)
    assert cuda.total_bytes == cuda.available_ram == 24564 << 20
    assert cuda.addresses == [PciInfo(bus_id=10), PciInfo(bus_id=11)]


@pytest.fixture(params=["driver", "basic_driver"])
def any_driver(request):
    return request.getfixturevalue(request.param)


def test_the_card_that_is_asked_for_is_described_or_else_the_best_that_is_usable(rig, driver):
    driver.install(card("Old", "6.1", 8192), card("New", "8.9"), card("Newest", "12.0", mode="prohibited"))
    host = host_with(rig, driver)
    best, asked = requested(host).nvidia, requested(host, nvidia=Ask(card=driver.uuid(0))).nvidia
    assert (best.name, best.count, best.req_secs) == ("New", 3, 0)
    assert (asked.name, asked.count, asked.major, asked.opencl.global_mem_size) == ("Old", 3, 6, 8 * GB)
    for_task = info_in(host.markup_for([rig.context.devices[driver.uuid(0)]])).coprocs.nvidia
    assert (for_task.name, for_task.count, for_task.req_secs) == ("Old", 1, None)


def test_each_vendor_and_accelerator_has_its_element(rig, driver):
    rig.context.options.declared = [Declared(type="fpga", count=2, peak_flops=1e12, non_gpu=True)]
    driver.install(card("Radeon", vendor="amd", total_mib=16384), card("Iris", vendor="intel", integrated=True))
    host = host_with(rig, driver)
    coprocs = requested(host, amd=Ask(seconds=10), fpga=Ask(seconds=20))
    amd, intel, [fpga] = coprocs.amd, coprocs.intel, coprocs.others
    assert (amd.name, amd.have_opencl, amd.total_mib, amd.req_secs, coprocs.nvidia) == ("Radeon", 1, 16384, 10, None)
    assert (amd.opencl.opencl_device_version, amd.opencl.opencl_driver_version) == ("OpenCL 1.2 fake", "3581.0")
    assert (amd.opencl.vendor_id, amd.opencl.double_fp_config, intel.opencl.double_fp_config) == (0x1002, 63, 0)
    assert (intel.opencl.extensions, intel.req_secs) == ("cl_khr_device_uuid cl_khr_pci_bus_info", 0)
    assert (fpga.type, fpga.count, fpga.peak_flops, fpga.req_secs, fpga.non_gpu) == ("fpga", 2, 1e12, 20, True)
    rig.context.options.no_gpus = True
    assert tags(parse(host.markup()).root("host_info").find("coprocs")) == {"coproc"}


def test_hidden_and_ignored_cards_are_left_out(rig, driver):
    driver.install(card("Kept", "6.1"), card("Ignored"), card("Hidden"))
    host = host_with(rig, driver, CUDA_VISIBLE_DEVICES=f"{driver.uuid(0)},{driver.uuid(1)}")
    rig.context.options.ignored = [CardName(type="NVIDIA", device_num=1)]
    info = info_in(host.markup())
    assert (info.n_usable_coprocs, info.coprocs.nvidia.count, info.coprocs.nvidia.name) == (1, 1, "Kept")


def test_a_nonsense_figure_from_a_driver_does_not_reach_a_project(rig, driver):
    driver.install(card(total_mib=1 << 30, clock_mhz=2_000_000))
    cuda = requested(host_with(rig, driver)).nvidia
    assert (cuda.clock_khz, cuda.peak_flops, cuda.total_bytes, cuda.major) == (0, 0, 0, 8)
    assert (cuda.opencl.max_clock_frequency, cuda.opencl.global_mem_size) == (0, 0)


def test_the_identity_is_made_once_and_the_options_are_followed(rig):
    host, options = HostFacts(rig.context), rig.context.options
    cpid = info_in(host.markup()).host_cpid
    assert re.fullmatch("[0-9a-f]{32}", cpid)
    assert info_in(HostFacts(rig.context).markup()).host_cpid == cpid
    options.ncpus, options.device_name = 77, "<rig> & co"
    options.no_alt_platform, options.alt_platforms = True, ["other"]
    info = info_in(host.request_markup({}))
    assert (host.cores, info.p_ncpus, info.domain_name, host.platforms[1:]) == (77, 77, "<rig> & co", ["other"])
    assert re.fullmatch(rf".+ \[{re.escape(platform.release())}(\|libc [\d.]+)?]", info.os_version)
    options.suppress_net_info = True
    assert not re.search("domain_name|ip_addr", host.request_markup({}) + host.markup_for([]))


def test_the_benchmark_replaces_the_default_speeds(rig):
    host = HostFacts(rig.context)
    rig.run(host.benchmark())
    info = info_in(host.markup())
    assert info.p_calculated > 0
    assert 0 < info.p_fpops < info.p_iops and info.p_fpops != 1e9


@pytest.mark.parametrize(
    ("machine", "loader", "names"),
    [
        ("x86_64", "ld-linux.so.2", ["x86_64-pc-linux-gnu", "i686-pc-linux-gnu"]),
        ("x86_64", "other", ["x86_64-pc-linux-gnu"]),
        ("aarch64", "ld-linux-armhf.so.3", ["aarch64-unknown-linux-gnu", "arm-unknown-linux-gnueabihf"]),
        ("armv7l", "other", ["arm-unknown-linux-gnueabihf"]),
        ("riscv64", "other", ["riscv64-unknown-linux-gnu"]),
    ],
)
def test_a_32_bit_platform_is_offered_only_if_its_programs_can_start(tmp_path, monkeypatch, machine, loader, names):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / loader).touch()
    assert platforms.native_platforms(tmp_path) == names


def processor(root, text):
    (root / "proc").mkdir()
    (root / "proc/meminfo").write_text("MemTotal: 1024 kB\nMemAvailable: 512 kB\n")
    (root / "proc/cpuinfo").write_text(text)
    return system.lasting_facts(root)


def test_an_x86_processor_keeps_its_instruction_sets_when_its_list_is_cut(tmp_path):
    flags = " ".join(["fpu", *(f"quirk_{n}" for n in range(200)), "avx512f", "sha_ni"])
    text = "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD  EPYC\nstepping\t: 1\n"
    info = processor(tmp_path, f"{text}cache size\t: 512 KB\nflags\t\t: {flags}\n\nmodel\t\t: 2\n")
    assert (info.p_vendor, info.p_model) == ("AuthenticAMD", STOCK.find("host_info").get("p_model"))
    assert (info.m_cache, info.m_nbytes) == (512 << 10, 1 << 20)
    assert re.fullmatch(r"fpu( quirk_\d+)+ avx512f sha_ni", info.p_features)
    assert 1000 < len(info.p_features) < 1024


def test_an_arm_processor(tmp_path):
    info = processor(
        tmp_path, "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd08\n"
    )
    assert (info.p_vendor, info.p_features) == ("ARM", "fp asimd")
    assert info.p_model == "ARMv8 Processor [Impl 0x41 Arch 8 Part 0xd08]"


def test_a_project_is_charged_for_its_folder_and_slots_and_no_link_is_followed(rig):
    project = rig.context.state.add_project(Account(master_url="http://127.0.0.1/alpha/", authenticator="key"))
    project.save(ActiveTask(result_name="task", slot=3))
    disk, folder = Disk(rig.context), rig.context.folder
    before = rig.run(disk.measure()).ours
    for place, size in ((project.folder / "below", 1000), (folder.slot(3), 200), (folder.slot(4), 30)):
        place.mkdir(parents=True)
        (place / "file").write_bytes(bytes(size))
    (folder.slot(3) / "link").symlink_to("..")
    usage = rig.run(disk.measure())
    assert (usage.by_project, usage.ours - before, disk.last) == ({project.key: 1202}, 1232, usage)


@pytest.mark.parametrize(
    ("most_gb", "most_pct", "free_gb", "allowed_gb"), [(0, 0, 1, 39), (5, 90, 1, 5), (50, 10, 1, 10), (0, 90, 41, 0)]
)
def test_the_least_of_the_three_disk_limits_holds(rig, monkeypatch, most_gb, most_pct, free_gb, allowed_gb):
    volume = shutil.disk_usage(rig.root)._replace(total=100 * GB, free=40 * GB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: volume)
    prefs = rig.context.prefs
    prefs.disk_max_used_gb, prefs.disk_max_used_pct, prefs.disk_min_free_gb = most_gb, most_pct, free_gb
    usage = rig.run(Disk(rig.context).measure())
    assert (round(usage.allowed / GB), usage.full) == (allowed_gb, allowed_gb == 0)
