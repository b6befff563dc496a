"""Requests as clients write them, and batches as a submitter's needs make them."""

from stoker._abi.markup import block, leaves
from stoker._batch import needs
from stoker._dispatch import Offer, Speed, Supply, dispatch, plan_class_for
from stoker._model.release import Policy, Version
from stoker._wire.blocks import read_root
from stoker._wire.cards import CardReport, write_cards
from stoker._wire.facts import work_request
from stoker._wording.refusals import explain

GIB = 1 << 30
LINUX = "x86_64-pc-linux-gnu"
DAY = 86400.0
CORE = 4e9
NOW = 1e9


def read(markup):
    return work_request(read_root(markup if isinstance(markup, bytes) else markup.encode(), "scheduler_request"))


def nvidia(count=1, capability=(8, 9), gib=24, seconds=DAY, idle=None, more="", **fields):
    usual = {"count": count, "name": "RTX", "have_cuda": 1, "major": capability[0], "minor": capability[1]}
    usual |= {"totalGlobalMem": gib * GIB, "peak_flops": 82e12, "cudaVersion": 12040, "drvVersion": 55054}
    asked = {"req_secs": seconds, "req_instances": count if idle is None else idle}
    return block("coproc_cuda", leaves(**usual | asked | fields), more)


def opencl(version="OpenCL 2.0", **fields):
    return block("coproc_opencl", leaves(opencl_device_version=version, **fields))


def other(tag, name, more="", **fields):
    usual = {"count": 1, "name": name, "have_opencl": 1, "available_ram": 8 * GIB, "req_secs": 1, "req_instances": 1}
    return block(tag, leaves(**usual | fields), more)


def cards(*each):
    """Each is an id, which is also its model, a capability, its memory in GiB, and whether it is short of work."""
    return write_cards(
        CardReport(id=name, kind="nvidia", model=name, apis=("cuda",), capability=cc, vram_bytes=gib * GIB, short=short)
        for name, cc, gib, short in each
    )


def request(*coprocs, cores=4, seconds=DAY, idle=None, info=None, more="", **fields):
    usual = {"core_client_major_version": 8, "platform_name": LINUX, "cpu_req_secs": seconds}
    head = leaves(**usual | {"cpu_req_instances": cores if idle is None else idle} | fields)
    facts = {"p_ncpus": cores, "p_fpops": CORE, "m_nbytes": 16 * GIB, "d_free": 100 * GIB} | (info or {})
    return read(block("scheduler_request", head, block("host_info", leaves(**facts)), block("coprocs", *coprocs), more))


def variant(name="gpu", **typed):
    return needs.variant(name, {key: needs.READERS[key](str(text)) for key, text in typed.items()})


def offers(*variants, platform=LINUX, extra=None, **standing):
    versions = [
        Version(variant=each.id, platform=platform, plan_class=plan, files=(), time_limit_s=each.time_limit_s)
        for each in variants
        for plan in plan_class_for(each, extra)
    ]
    return tuple(Offer(id=hash(version), version=version, **standing) for version in versions)


CPU = variant("cpu")
GPU = variant("gpu", gpu_type="nvidia")


def batch(*offered, name="sweep", waiting=1_000_000, policy=None, **fields):
    every = sum(offered, ())
    return Supply(id=hash(name), name=name, offers=every, waiting=waiting, policy=Policy(**policy or {}), **fields)


def timed(seconds, flops=CORE, samples=20):
    return Speed(samples, seconds * flops)


def plan(asked, *batches):
    return dispatch(NOW, asked, batches)


def counts(made):
    return {grant.offer.version.variant: grant.count for grant in made.grants}


def by_batch(made):
    return {grant.supply.name: grant.count for grant in made.grants}


def words(made):
    return [explain(refusal.reason) for refusal in made.refusals]
