"""What a request says of its host and of the work that it wants.

Nothing here fails. A figure that is missing, negative or no number counts as unknown, one that is too large is
bounded, and texts are cut to what a stock client could send.
"""

import functools
import re
from collections.abc import Iterator

from msgspec.structs import replace

from stoker._model.hosts import ORDINARY_CORE_FLOPS, ORDINARY_GPU_FLOPS, Gpu, HeldVersion, HostFacts, Want, WorkRequest
from stoker._model.plans import Number
from stoker._model.projects import CPU, Resource
from stoker._wire.blocks import LONGEST_TEXT, MOST_AMOUNT, Block
from stoker._wire.cards import CardReport, read_cards
from stoker._wire.host import MOST_COPROC_TYPES, MOST_INSTANCES, MOST_PEAK_FLOPS
from stoker._wire.records import resource_of

_MOST_CORES = 4096
_MOST_SECONDS = 28 * 86400.0  # for each device
_MOST_TASKS_ASKED = 1024  # more instances than it has devices is how a host asks for so many tasks
_MOST_PLATFORMS, _MOST_VERSIONS = 16, 1000
_CORE_FLOPS = 1e7, 1e11
_NOT_BENCHMARKED = 1e9  # what a stock client says until it has timed a core
_LEAST_GPU_FLOPS = 1e9
_CAPPED_VRAM = 4294967295  # what old clients make of 4 GiB or more
_LEAST_AVAILABILITY = 0.1
_GIB = 1 << 30
_KINDS = {"coproc_cuda": "nvidia", "coproc_ati": "amd", "coproc_intel_gpu": "intel", "coproc_apple_gpu": "apple_gpu"}
_APIS = ("cuda", "opencl", "cal", "metal")
_DOTTED = r"([0-9]{1,9}(?:\.[0-9]{1,9}){0,3})"


def work_request(top: Block) -> WorkRequest:
    info, stats = top.block("host_info"), top.block("time_stats")
    preferences = top.block("working_global_preferences").block("global_preferences")
    coprocs = dict(_coprocs(top.block("coprocs") if "coprocs" in top else info.block("coprocs")))
    host = _host(top, info, preferences, _gpus(top, coprocs) if coprocs else ())
    on = stats.amount("on_frac", 1.0, 1.0)
    active = stats.amount("active_frac", 1.0, 1.0)
    return WorkRequest(
        host=host,
        wants={} if top.flag("dont_send_work") else dict(_wants(top, coprocs, host)),
        versions=tuple(map(_version, top.block("app_versions").blocks("app_version", _MOST_VERSIONS))),
        disk_bytes=_disk_bytes(info, preferences, top.block("disk_usage")),
        availability=max(_LEAST_AVAILABILITY, on * active),
        gpu_availability=max(_LEAST_AVAILABILITY, on * stats.amount("gpu_active_frac", 1.0, active)),
    )


def _host(top: Block, info: Block, preferences: Block, gpus: tuple[Gpu, ...]) -> HostFacts:
    client = ("core_client_major_version", "core_client_minor_version", "core_client_release")
    platforms = [top.text("platform_name"), *(alt.text("name") for alt in top.blocks("alt_platform", _MOST_PLATFORMS))]
    os_name, os_version = info.text("os_name"), info.text("os_version")
    features = tuple(info.text("p_features", 4096).lower().split())
    # Clients up to 6.12 end the model with its features.
    features = features or tuple(info.text("p_model", 4096).lower().partition("][")[2].rstrip("]").split())
    flops = info.amount("p_fpops")
    distros = [distro for distro in info.block("wsl").blocks("distro", 16) if not distro.flag("disallowed")]
    distros = [] if top.flag("dont_use_wsl") else distros
    return HostFacts(
        name=info.text("domain_name"),
        client=tuple(int(top.amount(tag, 9999)) for tag in client) if client[0] in top else (),
        platforms=tuple(dict.fromkeys(filter(None, platforms))),
        os_name=os_name,
        os_version=os_version,
        os=_os_number(os_name, os_version),
        android=_number(os_version, r"\(Android "),
        libc=_number(os_version, r"\|libc "),
        cpu_vendor=info.text("p_vendor"),
        cpu_model=info.text("p_model"),
        cpu_features=features,
        cores=_cores(info, preferences),
        core_flops=flops
        if _CORE_FLOPS[0] <= flops <= _CORE_FLOPS[1] and flops != _NOT_BENCHMARKED
        else ORDINARY_CORE_FLOPS,
        ram_bytes=_ram_bytes(info, preferences),
        gpus=gpus,
        cpu_opencl=_number(info.block("opencl_cpu_prop").block("opencl_cpu_info").text("opencl_device_version")),
        virtualbox=_number(info.text("virtualbox_version"), "^"),
        vm_acceleration=not info.flag("p_vm_extensions_disabled") and ("vmx" in features or "svm" in features),
        docker=not top.flag("dont_use_docker") and any(each.text("docker_version") for each in (info, *distros)),
        wsl=bool(distros),
    )


@functools.lru_cache(maxsize=4096)  # the versions of systems and drivers are few; pass it only a bounded text
def _number(text: str, before: str = "") -> Number:
    found = re.search(before + _DOTTED, text)
    return tuple(map(int, found[1].split("."))) if found else ()


def _os_number(os_name: str, os_version: str) -> Number:
    return _number(os_version, r"\(" if "Windows" in os_name else r"\[") or _number(os_version, "^")


def _cores(info: Block, preferences: Block) -> int:
    cores = int(info.amount("p_ncpus", _MOST_CORES))
    allowed = int(cores * (preferences.amount("max_ncpus_pct", 100) or 100) / 100)
    return max(1, min(allowed, int(preferences.amount("max_cpus", _MOST_CORES)) or allowed))


def _ram_bytes(info: Block, preferences: Block) -> int | None:
    percent = max(preferences.amount(tag, 100) for tag in ("ram_max_used_busy_pct", "ram_max_used_idle_pct"))
    return int(info.amount("m_nbytes") * (percent or 100) / 100) or None


def _disk_bytes(info: Block, preferences: Block, usage: Block) -> int | None:
    if (free := info.amount("d_free", default=-1.0)) < 0:
        return None
    by_percent = preferences.amount("disk_max_used_pct", 100) / 100 * info.amount("d_total")
    limits = preferences.amount("disk_max_used_gb") * _GIB, by_percent
    left = [limit - usage.amount("d_boinc_used_total") for limit in limits if limit]
    return int(max(0.0, min([free - preferences.amount("disk_min_free_gb") * _GIB, *left])))


def _coprocs(coprocs: Block) -> Iterator[tuple[Resource, Block]]:
    elements = [each for each in coprocs.children if each.tag in _KINDS or each.tag == "coproc"]
    for element in elements[:MOST_COPROC_TYPES]:
        coproc = Block(element)
        kind = _KINDS.get(element.tag) or resource_of(coproc.text("type"))
        if kind not in ("", CPU) and coproc.amount("count") >= 1:
            yield kind, coproc


def _gpus(top: Block, coprocs: dict[Resource, Block]) -> tuple[Gpu, ...]:
    """Where the host describes each card, those that are alike and equally short of work are taken together."""
    alike: dict[Gpu, list[str]] = {}
    for card in {card.id[:LONGEST_TEXT]: card for card in read_cards(top) if card.kind in coprocs}.values():
        alike.setdefault(_described_gpu(card), []).append(card.id[:LONGEST_TEXT])
    gpus = [replace(gpu, count=min(len(ids), MOST_INSTANCES), ids=tuple(ids)) for gpu, ids in alike.items()]
    gpus = gpus[:MOST_INSTANCES]
    described = {gpu.kind for gpu in gpus}
    return (*gpus, *(_stock_gpu(kind, coproc) for kind, coproc in coprocs.items() if kind not in described))


def _described_gpu(card: CardReport) -> Gpu:
    return Gpu(
        kind=card.kind,
        model=card.model[:LONGEST_TEXT],
        short=card.short,
        vram_bytes=min(card.vram_bytes, int(MOST_AMOUNT)) if card.vram_bytes > 0 else None,
        peak_flops=_peak_flops(card.peak_flops),
        apis=tuple(api for api in (*_APIS, "rocm") if api in card.apis),
        capability=_bounded(card.capability),
        driver=_bounded(card.driver),
        cuda=_cuda(card.cuda_version),
        opencl=_number(card.opencl_version[:LONGEST_TEXT]),
        opencl_driver=_number(card.opencl_driver[:LONGEST_TEXT]),
        double_precision=card.double_precision,
    )


def _stock_gpu(kind: Resource, coproc: Block) -> Gpu:
    opencl = coproc.block("coproc_opencl")
    apis = tuple(api for api in _APIS if coproc.flag(f"have_{api}"))
    if not any(f"have_{api}" in coproc for api in _APIS):  # before 7.0, a client knew each vendor through one API
        apis = {"nvidia": ("cuda",), "amd": ("cal",)}.get(kind, ())
    capability = _capability(coproc, "major", "minor") or _capability(
        opencl, "nv_compute_capability_major", "nv_compute_capability_minor"
    )
    driver = int(coproc.amount("drvVersion", 1e7))
    fp64 = bool(opencl.amount("double_fp_config")) or "_fp64" in opencl.text("extensions", 4096)
    return Gpu(
        kind=kind,
        model=coproc.text("name") or coproc.text("model") or opencl.text("name"),
        count=int(coproc.amount("count", MOST_INSTANCES)),
        vram_bytes=_vram_bytes(coproc, opencl),
        peak_flops=_peak_flops(coproc.amount("peak_flops")),
        apis=apis,
        capability=capability,
        driver=divmod(driver, 100) if driver else _number(coproc.text("CALVersion")) if "cal" in apis else (),
        cuda=_cuda(int(coproc.amount("cudaVersion"))),
        opencl=_number(opencl.text("opencl_device_version")),
        opencl_driver=_number(opencl.text("opencl_driver_version")),
        metal=_number(coproc.text("metal_support")),
        double_precision=fp64 or capability >= (1, 3),
    )


def _vram_bytes(coproc: Block, opencl: Block) -> int | None:
    own = coproc.amount("totalGlobalMem") or coproc.amount("localRAM", 1e9) * (1 << 20)
    by_opencl = opencl.amount("global_mem_size")
    return (
        int(max(own, by_opencl) if own == _CAPPED_VRAM else own or by_opencl or coproc.amount("available_ram")) or None
    )


def _capability(block: Block, major: str, minor: str) -> Number:
    return (int(block.amount(major, 9999)), int(block.amount(minor, 9999))) if block.amount(major) else ()


def _bounded(number: Number) -> Number:
    return tuple(min(max(part, 0), 9999) for part in number[:2])


def _cuda(version: int) -> Number:
    return _bounded((version // 1000, version % 1000 // 10)) if version > 0 else ()


def _peak_flops(flops: float) -> float:
    """A driver that gives a nonsense clock makes a nonsense figure, which no bound would mend."""
    return flops if _LEAST_GPU_FLOPS <= flops <= MOST_PEAK_FLOPS else ORDINARY_GPU_FLOPS


def _wants(top: Block, coprocs: dict[Resource, Block], host: HostFacts) -> Iterator[tuple[Resource, Want]]:
    for kind, coproc in coprocs.items():
        devices = sum(gpu.count for gpu in host.gpus if gpu.kind == kind)
        if want := _want(coproc, "req_secs", "req_instances", devices):
            yield kind, want
    seconds = "cpu_req_secs" if "cpu_req_secs" in top else "work_req_seconds"
    if want := _want(top, seconds, "cpu_req_instances", host.cores):
        yield CPU, want


def _want(block: Block, seconds_tag: str, instances_tag: str, devices: int) -> Want | None:
    if not (seconds := block.amount(seconds_tag, _MOST_SECONDS * devices)):
        return None
    delay_s = block.amount("estimated_delay", _MOST_SECONDS)
    return Want(seconds=seconds, instances=block.amount(instances_tag, _MOST_TASKS_ASKED), delay_s=delay_s)


def _version(version: Block) -> HeldVersion:
    coproc = version.block("coproc")
    gpus = coproc.amount("count", MOST_INSTANCES)
    resource = resource_of(coproc.text("type")) if gpus and coproc.text("type") else CPU
    flops = version.amount("flops", MOST_PEAK_FLOPS * MOST_INSTANCES)
    return HeldVersion(
        app=version.text("app_name"),
        number=int(version.amount("version_num", 2**31 - 1)),
        platform=version.text("platform"),
        plan_class=version.text("plan_class"),
        resource=resource,
        cpus=max(0.01, version.amount("avg_ncpus", _MOST_CORES) or 1.0),
        gpus=0.0 if resource == CPU else max(0.01, gpus),
        flops=flops if flops >= 1 else 0.0,
    )
