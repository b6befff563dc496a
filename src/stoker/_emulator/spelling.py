"""Finds the misspelt tags in a scenario's client_state.xml.

A real client's file serves as a scenario, and holds hundreds of tags that are not read. So an unknown tag is doubted
only if it is much like one that is read, and that its element lacks or may repeat.
"""

from collections.abc import Iterator

from stoker._abi.markup import Element
from stoker._input.hints import closest

_LIKENESS = 0.8  # of a client's own tags, <max_ncpus> comes nearest: 0.78 like <avg_ncpus>
_REPEATED = {"project", "app", "app_version", "workunit", "result"}
# By element. A value that must be there is not listed, since the reader refuses a file without it.
_READ = {
    "client_state": "host_info time_stats project app app_version workunit result",
    "host_info": "m_nbytes coprocs",
    "coprocs": "coproc_cuda coproc_ati coproc_intel_gpu coproc",
    **dict.fromkeys(("coproc_cuda", "coproc_ati", "coproc_intel_gpu", "coproc"), "count have_cuda have_opencl"),
    "time_stats": " ".join(f"{name}_frac {name}_lambda" for name in ("on", "active", "gpu_active", "connected")),
    "project": "project_name resource_share available",
    "available": "frac lambda",
    "app": "fpops_est fpops latency_bound weight",
    "fpops": "mean std_dev",
    "app_version": "version_num plan_class avg_ncpus flops coproc",
    "result": "version_num plan_class received_time report_deadline ready_to_report",
}


def misspellings(parent: Element) -> Iterator[tuple[Element, str]]:
    """Each with the tag that was probably meant."""
    known = _READ.get(parent.tag, "").split()
    lacking = [tag for tag in known if tag in _REPEATED or parent.find(tag) is None]
    for child in parent.children:
        if child.tag in known:
            yield from misspellings(child)
        elif meant := closest(child.tag, lacking, _LIKENESS):
            yield child, meant
