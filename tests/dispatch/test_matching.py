"""Which hosts a plan class suits, what a task takes there, and the words of a refusal."""

import pytest

from stoker._batch.plan_classes_stock import BUILT_IN, built_in
from stoker._dispatch import match, misreading, plan_class_for
from stoker._model import refusals as r
from stoker._model.blobs import Blob, Function
from stoker._model.plans import PlanClass, Usage
from stoker._wording.refusals import explain
from tests.dispatch.scene import CORE, CPU, GIB, nvidia, opencl, other, request, variant

INFO = {"os_version": "Debian [6.1.0|libc 2.36]", "p_vendor": "AMD", "p_model": "Ryzen", "p_features": "sse2 pni svm"}
HOST = request(nvidia(), info=INFO | {"virtualbox_version": "7.0.12r1"}).host


def on_card(**fields):
    return PlanClass(gpu_type="nvidia", **fields)


def usage_of(host=HOST, **typed):
    return match(plan_class_for(variant(**typed))[0], host)


@pytest.mark.parametrize("capability", [(1, 3), (2, 0), (8, 9), (10, 0), (12, 0), (27, 5)])
def test_the_built_in_cuda_class_accepts_every_newer_card(capability):
    host = request(nvidia(capability=capability)).host
    assert match(BUILT_IN["cuda"], host).resource == match(on_card(min_capability=(1, 3)), host).resource == "nvidia"


def test_versions_are_ordered_by_part_and_a_short_limit_covers_its_whole_series():
    assert isinstance(match(on_card(min_capability=(8, 10)), HOST), r.OnCard)
    assert isinstance(match(on_card(max_capability=(8,), max_cuda=(12,), min_driver=(550, 9, 0)), HOST), Usage)
    assert isinstance(match(PlanClass(min_libc=(2, 36, 0), min_os=(6,), max_client=(8,)), HOST), Usage)


REFUSALS = [
    (on_card(min_capability=(9, 0)), "needs compute capability 9.0 or later, but the RTX has 8.9"),
    (
        on_card(min_capability=(3,), max_capability=(7, 5)),
        "needs compute capability from 3 to 7.5, but the RTX has 8.9",
    ),
    (on_card(min_driver=(560,)), "needs graphics driver 560 or later, but the RTX has 550.54"),
    (on_card(max_cuda=(11,)), "needs CUDA 11 or earlier, but the RTX has 12.4"),
    (on_card(vram_bytes=40 * GIB), "needs 40 GiB of GPU memory, but the RTX has 24 GiB"),
    (
        on_card(min_vram_bytes=24 * GIB + 1),
        "needs 25,769,803,777 bytes of GPU memory, but the RTX has 25,769,803,776 bytes",
    ),
    (on_card(api="opencl"), "needs a driver for OpenCL, but the RTX has only CUDA"),
    (on_card(min_opencl=(1, 2)), "needs OpenCL 1.2 or later, but the RTX reports none"),
    (on_card(gpu_model_pattern="A100|H100"), "needs the GPU model to match `A100|H100`, but it is `RTX`"),
    (on_card(gpus=2), "needs 2 cards like the RTX, but this computer has 1"),
    (on_card(min_gpu_flops=1e14), "needs a GPU of 100 TFLOPS, but the RTX has 82 TFLOPS"),
    (on_card(max_gpu_flops=5e11), "is for GPUs of up to 500 GFLOPS, but the RTX has 82 TFLOPS"),
    (PlanClass(gpu_type="fpga"), "needs one fpga device, but this computer reports only RTX"),
    (PlanClass(min_client=(8, 2)), "needs BOINC client 8.2 or later, but this computer has 8.0.0"),
    (PlanClass(min_libc=(2, 38)), "needs C library (glibc) 2.38 or later, but this computer has 2.36"),
    (PlanClass(max_android=(4,)), "needs Android 4 or earlier, but this computer reports none"),
    (PlanClass(cpu_vendor_pattern="Intel"), "needs the processor maker to match `Intel`, but it is `AMD`"),
    (PlanClass(cpu_features=("sse2", "sse", "avx2")), "needs a processor with sse and avx2, which Ryzen lacks"),
    (PlanClass(min_cores=8), "needs 8 CPU cores, but BOINC may use 4 on this computer"),
    (PlanClass(ram_bytes=32 * GIB), "needs 32 GiB of memory, but BOINC may use 16 GiB on this computer"),
    (PlanClass(api="opencl"), "needs an OpenCL driver for the processor, which this computer does not report"),
    (PlanClass(bad_virtualbox=((7, 0),)), "needs another VirtualBox than 7.0.12, which this computer has"),
    (PlanClass(docker=True), "needs Docker or Podman, which this computer does not report"),
]


@pytest.mark.parametrize(("plan", "words"), REFUSALS, ids=[words[:40] for _, words in REFUSALS])
def test_a_refusal_says_what_was_needed_and_what_the_host_has(plan, words):
    assert explain(match(plan, HOST)) == words


def test_a_hosts_own_text_stays_one_short_line_in_a_refusal():
    host = request(info={"p_model": "a\nb\x9b" + "c" * 9000}).host
    said = explain(match(PlanClass(cpu_model_pattern="z"), host))
    assert "a b\\x9b" in said and len(said) < 350


def test_built_in_families_take_their_needs_from_their_parts():
    radeon = request(other("coproc_ati", "Radeon", opencl("OpenCL 1.2 AMD"))).host
    assert match(built_in("opencl_ati_102"), radeon).resource == match(built_in("opencl_amd"), radeon).resource == "amd"
    assert explain(match(built_in("opencl_ati_200"), radeon)) == "needs OpenCL 2.0 or later, but the Radeon has 1.2"
    assert match(built_in("vbox64_mt"), HOST).cpus == 2 and isinstance(match(built_in("vbox64"), radeon), r.Lacks)
    assert not any(map(misreading, BUILT_IN.values()))


def test_threads_fill_the_cores_and_shrink_to_fit_the_memory():
    assert match(BUILT_IN["mt"], HOST).arguments == ("--nthreads", "4")
    hungry = match(PlanClass(max_threads=8, ram_bytes=GIB, thread_ram_bytes=5 * GIB), HOST)
    assert (hungry.cpus, hungry.ram_bytes, hungry.flops) == (3, 16 * GIB, 3 * CORE)


def test_four_cpus_need_four_usable_cores():
    assert (usage_of(cpus=4).cpus, usage_of(cpus=4).arguments) == (4, ())
    assert usage_of(request(cores=3).host, cpus=4) == r.TooLittle(r.Fact.CORES, 4, 3)


@pytest.mark.parametrize(
    ("typed", "share"),
    [({"vram": "4G"}, 0.1666), ({"vram": "13G"}, 1), ({"vram": "10M"}, 0.125), ({"vram": "10G", "gpus": 0.25}, 0.5)],
)
def test_memory_sets_the_share_of_a_card(typed, share):
    assert usage_of(**typed).gpus == share


def test_feeding_many_cards_reserves_no_more_cores_than_there_are():
    assert usage_of(gpus=1).cpus == 1
    assert usage_of(request(nvidia(8), cores=4).host, gpus=1).cpus == 0.5


def test_the_resource_comes_from_the_definition_and_a_misleading_name_is_warned_of():
    native, tuned = PlanClass(name="native_mt", max_threads=4), PlanClass(name="amd_tuned", gpu_type="nvidia")
    assert (match(native, HOST).resource, match(tuned, HOST).resource) == ("cpu", "nvidia")
    assert "holds `ati`" in misreading(native) and misreading(tuned) is None
    assert "put `opencl` in it" in misreading(on_card(name="fast", api="opencl"))


def test_chosen_names_are_distinct_and_never_misread():
    ids = ["gpu", "simulation", "cuda", "opencl", "nvidia", "amd", "my vbox", "é", "x" * 80, "amd__gpu", "mt", "cpu"]
    for typed in (
        {},
        {"cpus": 2},
        {"gpus": 1},
        {"api": "opencl"},
        {"api": "cuda"},
        {"api": "rocm"},
        {"gpu_type": "static"},
    ):
        classes = [plan for name in ids for plan in plan_class_for(variant(name, **typed))]
        assert len({plan.name for plan in classes}) == len(classes) >= len(ids)
        assert not any(map(misreading, classes)) and all(
            len(plan.name) < 64 and plan.name.isascii() for plan in classes
        )
    assert plan_class_for(CPU) == (PlanClass(),)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ({"gpus": 1}, ["nvidia__gpu", "amd__gpu", "intel__gpu"]),
        ({"api": "opencl"}, ["opencl_nvidia__gpu", "opencl_amd__gpu", "opencl_intel__gpu"]),
        ({"min_capability": 7.5}, ["nvidia__gpu"]),
        ({"api": "cuda"}, ["cuda_nvidia__gpu"]),
    ],
)
def test_a_variant_has_a_class_for_each_vendor_that_could_run_it(typed, names):
    assert [plan.name for plan in plan_class_for(variant(**typed))] == names


def test_a_named_class_keeps_its_name_until_a_variant_adds_to_it():
    cuda = BUILT_IN["cuda"]
    assert plan_class_for(variant(gpus=1), cuda) == (cuda,)
    [more] = plan_class_for(variant(min_capability=7.5), cuda)
    assert (more.name, more.min_capability, more.min_driver) == ("cuda_nvidia__gpu", (7, 5), cuda.min_driver)
    with pytest.raises(ValueError, match="gpu_type is amd, but its plan class says nvidia"):
        plan_class_for(variant(gpu_type="amd"), cuda)
    with pytest.raises(ValueError, match="amd and nvidia cards at once"):
        plan_class_for(variant(gpu_type="amd", min_capability=7.5))


HOOKED = on_card(hook=Function("rules:fit", Blob("", "", 0)))


def test_a_hook_agrees_changes_the_usage_or_refuses():
    def fit(host, usage):
        return (
            {"gpus": usage["gpus"] / host["cores"], "ram_bytes": 2e9}
            if host["gpu"]["capability"] >= (8, 0)
            else "too old"
        )

    changed = match(HOOKED, HOST, fit)
    assert (changed.gpus, changed.ram_bytes, changed.cpus) == (0.25, 2_000_000_000, 1)
    assert explain(match(HOOKED, request(nvidia(capability=(6, 1))).host, fit)) == "too old"
    assert match(HOOKED, HOST, lambda host, usage: None) == match(on_card(), HOST)
    assert match(HOOKED, HOST, lambda host, usage: {"cpus": 9}) == r.TooLittle(r.Fact.CORES, 9, 4)


@pytest.mark.parametrize(
    ("hook", "error"),
    [
        (lambda host, usage: host["secret"], "KeyError: 'secret'"),
        (lambda host, usage: exit(3), "SystemExit"),
        (lambda host, usage: False, "returned a bool"),
        (lambda host, usage: {"cpu": 1}, "unknown field `cpu`"),
        (lambda host, usage: {"flops": float("nan")}, "flops"),
        (lambda host, usage: {"gpus": 0}, "whether a task uses a GPU"),
        (None, "could not be loaded"),
    ],
)
def test_a_hook_that_goes_wrong_is_a_refusal_whose_cause_the_volunteer_is_not_shown(hook, error):
    reason = match(HOOKED, HOST, hook)
    assert reason.hook == "rules:fit" and error in reason.error and error not in explain(reason)
