"""A host and its GPUs, as in scheduler requests, client_state.xml and init_data.xml. Each vendor has one element."""

from msgspec import field

from stoker._wire.records import Record

MOST_COPROC_TYPES = 7
MOST_INSTANCES = 64  # of one type
MOST_PEAK_FLOPS = 1e15  # a server takes more for nonsense, and puts a small figure in its place


class PciInfo(Record, kw_only=True):
    bus_id: int = 0
    device_id: int = 0
    domain_id: int = 0


class CoprocOpenCl(Record, kw_only=True):
    name: str = ""
    vendor: str = ""
    vendor_id: int = 0
    available: int = 1
    half_fp_config: int = 0
    single_fp_config: int = 0
    double_fp_config: int = 0
    endian_little: int = 0
    execution_capabilities: int = 0
    extensions: str = ""
    global_mem_size: int = 0
    local_mem_size: int = 0
    max_clock_frequency: int = 0  # MHz
    max_compute_units: int = 0
    nv_compute_capability_major: int = 0
    nv_compute_capability_minor: int = 0
    amd_simd_per_compute_unit: int = 0
    amd_simd_width: int = 0
    amd_simd_instruction_width: int = 0
    opencl_platform_version: str = ""
    opencl_device_version: str = ""
    opencl_driver_version: str = ""


class Coproc(Record, kw_only=True):
    """What all kinds have. The request is there only in a call to a scheduler."""

    count: int = 0
    name: str = ""
    available_ram: float = 0.0
    have_opencl: int = 0
    req_secs: float | None = None
    req_instances: float | None = None
    estimated_delay: float | None = None
    peak_flops: float = 0.0
    opencl: CoprocOpenCl | None = field(default=None, name="coproc_opencl")
    addresses: list[PciInfo] = field(default_factory=list, name="pci_info")


class CoprocCuda(Coproc, kw_only=True):
    have_cuda: int = 0
    cuda_version: int = field(default=0, name="cudaVersion")
    driver_version: int = field(default=0, name="drvVersion")  # 550.54 is 55054
    total_bytes: float = field(default=0.0, name="totalGlobalMem")
    shared_bytes_per_block: float = field(default=0.0, name="sharedMemPerBlock")
    registers_per_block: int = field(default=0, name="regsPerBlock")
    warp_size: int = field(default=0, name="warpSize")
    pitch_bytes: float = field(default=0.0, name="memPitch")
    threads_per_block: int = field(default=0, name="maxThreadsPerBlock")
    largest_block: str = field(default="0 0 0", name="maxThreadsDim")
    largest_grid: str = field(default="0 0 0", name="maxGridSize")
    clock_khz: int = field(default=0, name="clockRate")
    constant_bytes: float = field(default=0.0, name="totalConstMem")
    major: int = 0
    minor: int = 0
    texture_alignment: float = field(default=0.0, name="textureAlignment")
    overlap: int = field(default=0, name="deviceOverlap")
    multiprocessors: int = field(default=0, name="multiProcessorCount")


class CoprocAti(Coproc, kw_only=True):
    have_cal: int = 0
    cal_version: str = field(default="", name="CALVersion")
    total_mib: int = field(default=0, name="localRAM")
    clock_mhz: int = field(default=0, name="engineClock")


class CoprocOther(Coproc, kw_only=True):
    type: str
    non_gpu: bool = False


class Coprocs(Record, kw_only=True):
    nvidia: CoprocCuda | None = field(default=None, name="coproc_cuda")
    amd: CoprocAti | None = field(default=None, name="coproc_ati")
    intel: Coproc | None = field(default=None, name="coproc_intel_gpu")
    others: list[CoprocOther] = field(default_factory=list, name="coproc")


class HostInfo(Record, kw_only=True):
    timezone: int = 0  # seconds east of UTC
    domain_name: str | None = None
    ip_addr: str | None = None
    host_cpid: str = ""
    p_ncpus: int = 0
    p_vendor: str = ""
    p_model: str = ""
    p_features: str = ""
    p_fpops: float = 0.0
    p_iops: float = 0.0
    p_membw: float = 0.0
    p_calculated: float = 0.0
    p_vm_extensions_disabled: int = 0
    m_nbytes: float = 0.0
    m_cache: float = 0.0
    m_swap: float = 0.0
    d_total: float = 0.0
    d_free: float = 0.0
    os_name: str = ""
    os_version: str = ""
    product_name: str | None = None
    n_usable_coprocs: int = 0
    coprocs: Coprocs | None = None  # in a request to a scheduler it stands beside this block instead
