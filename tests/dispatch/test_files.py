"""Plan classes in a batch file, and in the stock server's plan_class_spec.xml."""

import re

import pytest
from msgspec.structs import replace

from stoker._batch.plan_classes import as_toml, imported_plan_classes, read_plan_class
from stoker._batch.plan_classes_stock import BUILT_IN
from stoker._batch.plan_classes_xml import read_spec
from stoker._batch.toml import Table
from stoker._input.problems import Problems
from stoker._model.blobs import Blob, Function
from stoker._model.errors import InputError
from stoker._model.plans import PlanClass

MIB = 1 << 20


@pytest.fixture
def read(tmp_path):
    def read(text, above=""):
        (path := tmp_path / "b.toml").write_text(f"{above}[[variant]]\n{text}")
        top = Table.read(path, problems := Problems())
        imported = imported_plan_classes(top)
        plan = read_plan_class(top.tables("variant")[-1], imported, lambda name: Function(name, Blob("", "", 0)))
        problems.refuse()
        return plan

    return read


@pytest.fixture
def spec(tmp_path):
    def spec(*classes):
        body = "".join(f"<plan_class>\n{each}\n</plan_class>\n" for each in classes)
        (path := tmp_path / "spec.xml").write_text(f"<plan_classes>\n{body}</plan_classes>\n")
        return read_spec(path)

    return spec


def test_a_table_is_read_as_it_was_typed(read):
    plan = read(
        "[variant.plan]\nmin_driver = 550.10\nmax-capability = 8\nmin_client = '7.20.5'\nmin_vram = '6G'\n"
        "thread_mem = '512M'\ncpu_features = ['AVX2']\ngpu_model_pattern = 'RTX [[:digit:]]+'\n"
        "double_precision = true\nmin_gpu_flops = 2e12\nhook = 'rules:fit'"
    )
    assert replace(plan, hook=plan.hook.name) == PlanClass(
        min_driver=(550, 10),
        max_capability=(8,),
        min_client=(7, 20, 5),
        min_vram_bytes=6 << 30,
        thread_ram_bytes=512 * MIB,
        cpu_features=("avx2",),
        gpu_model_pattern="RTX [0-9]+",
        double_precision=True,
        min_gpu_flops=2e12,
        hook="rules:fit",
    )
    assert read("") is None


def test_a_name_is_looked_for_in_the_imported_file_first_and_a_changed_class_loses_it(read, spec):
    spec("<name>cuda</name><gpu_type>nvidia</gpu_type><min_cuda_version>12040</min_cuda_version>")
    assert read("plan_class = 'cuda'") == BUILT_IN["cuda"]
    assert read("plan_class = 'cuda'", "plan_classes = 'spec.xml'\n").min_cuda == (12, 4)
    assert read("plan_class = 'mt'\nplan.max_threads = 8") == replace(BUILT_IN["mt"], name="", max_threads=8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plan_class = 'cuda_fermy'", ":2: plan_class: `cuda_fermy` will not do; did you mean `cuda_fermi`?"),
        ("[variant.plan]\n\nmin_drivr = 5", ":4: unknown key `min_drivr`; did you mean `min_driver`?"),
        (
            "[variant.plan]\n[[variant]]\n[variant.plan]\nmin_cuda = 12040",
            ":5: min_cuda: `12040` will not do; write it with points",
        ),
        ("[variant.plan]\nmin_capability = 809", "write it with a point"),
        ("[variant.plan]\nmin_vram = 6", "add a unit"),
        ("[variant.plan]\ndocker = 'yes'", "write true or false"),
        ("[variant.plan]\nspeed_scale = nan", "write a number above 0"),
        ("[variant.plan]\nname = 'a b'", "write up to 63 letters"),
        ("[variant.plan]\ncpu_features = 'avx2 fma'", "not one word"),
        ("[variant.plan]\nos_pattern = '('", "not a regular expression"),
        ("[variant.plan]\nos_pattern = '(a+)+b'", "can take hours"),
        ("[variant.plan]\nos_pattern = '.*a.*b.*c'", "at most 2 times"),
        ("[variant.plan]\nmin_cuda = 12\nmax_cuda = 11.8", ":2: plan: min_cuda is above max_cuda"),
        ("[variant.plan]\ngpus = 1", "move it above [variant.plan]"),
    ],
)
def test_a_wrong_value_is_refused_with_its_line_and_the_mend(read, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text)


def test_packed_numbers_are_unpacked_and_the_class_reads_back_from_toml(spec, read):
    tags = {"name": "all", "gpu_type": "ati", "opencl": "", "min_os_version": 601760100, "min_libc_version": 227}
    tags |= {"max_core_client_version": 72005, "min_driver_version": 10040000, "min_opencl_version": 102, "ngpus": -1}
    tags |= {
        "gpu_ram_used_mb": 0.5,
        "min_ncpus": 0,
        "cpu_frac": 0,
        "os_regex": r'\d "x"',
        "exclude_vbox_version": 50120,
    }
    classes, warnings = spec("".join(f"<{tag}>{value}</{tag}>" for tag, value in tags.items()))
    assert not warnings and classes["all"] == PlanClass(
        name="all",
        gpu_type="amd",
        api="opencl",
        min_os=(6, 1, 7601, 0),
        min_libc=(2, 27),
        max_client=(7, 20, 5),
        min_driver=(1, 4, 0),
        min_opencl=(1, 2),
        gpus=0,
        vram_bytes=MIB // 2,
        cpu_fraction=1e-6,
        os_pattern=r'\d "x"',
        bad_virtualbox=((5, 1, 20),),
    )
    for plan in (classes["all"], *BUILT_IN.values()):
        assert read(as_toml(plan)) == plan


def test_nothing_in_a_spec_is_dropped_in_silence(spec):
    _, warnings = spec("<name>a</name>\n<user_id>3</user_id>\n<min_ncpu>2</min_ncpu>\n<cuda/><opencl/>\nwords")
    assert [warning.partition("spec.xml:")[2] for warning in warnings] == [
        "4: <user_id> has no effect: stoker does not act on it. Only a stock server needs it",
        "5: <min_ncpu> has no effect: it is unknown; did you mean <min_ncpus>?",
        "6: <opencl> takes the place of an earlier tag in this class, so that one has no effect. Remove one",
        "7: the text `words` has no effect. Put it in a tag, or in <!-- and -->",
    ]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["<cuda/>"], ":2: <plan_class>: it has no <name>"),
        (["<name>a</name>"] * 2, ":5: another class is called `a`"),
        (
            ["<name>a</name>\n<min_nvidia_compcap>8.9</min_nvidia_compcap>"],
            ":4: <min_nvidia_compcap>: `8.9` will not do",
        ),
        (["<name>a</name><gpu_type_regex>x</gpu_type_regex>"], "a class is for one resource"),
    ],
)
def test_a_wrong_spec_is_refused_with_its_line(spec, classes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        spec(*classes)


THEIRS = {
    "boinc2docker-vbox-mt": (1, "vbox64_mt", {"min_virtualbox": (3, 2, 0), "max_threads": 32, "vm_acceleration": True}),
    "minecraft-four-gpu-classes": (4, "opencl_intel_gpu", {"gpu_type": "intel", "min_opencl": (2, 0)}),
    "pogs-android": (3, "android_arm_non_pie", {"max_android": (4, 0, 99)}),
    "sourcefinder-vbox": (1, "vbox64", {"virtualbox": True, "is_64_bit": True}),
    "stock-sample-2026": (17, "cuda42", {"min_cuda": (4, 2), "min_driver": (301, 24), "vram_bytes": 384 * MIB}),
    "stock-sample-older": (14, "opencl_amd_101", {"min_opencl": (1, 1), "min_vram_bytes": 256 * MIB}),
}


@pytest.mark.parametrize("file", THEIRS)
def test_real_files_are_read(their_files, read, file):
    count, name, values = THEIRS[file]
    classes, warnings = read_spec(their_files / "plan_class_spec" / f"{file}.xml")
    assert len(classes) == count and {key: getattr(classes[name], key) for key in values} == values
    assert sum("lacks its slash" in warning for warning in warnings) == (2 if "stock" in file else 0)
    assert all(read(as_toml(plan)) == plan for plan in classes.values())


@pytest.mark.parametrize(
    ("file", "cause"),
    [("minecraft-unclosed", "</plan_class> closes nothing"), ("sourcefinder-unclosed", "<is64bit> is never closed")],
)
def test_real_files_that_are_broken_are_refused(their_files, file, cause):
    with pytest.raises(InputError, match=rf"{file}.xml:\d+: {cause}"):
        read_spec(their_files / "plan_class_spec" / f"{file}.xml")
