"""What stoker makes of each of the stock client's options, log flags and preferences."""

Value = str | float | bool

# They ask for what stoker does in any case, or concern what the stock client lacks on Linux too.
ALWAYS_SO_OPTIONS: dict[str, Value] = {
    "disallowed_wsl": "",
    "dont_contact_ref_site": False,
    "dont_use_docker": False,
    "dont_use_vbox": False,
    "dont_use_wsl": False,
    "ignore_apple_dev": "",
    "no_info_fetch": False,
    "no_rdp_check": False,
    "os_random_only": False,
    "prioritize_gpu": False,
    "use_all_gpus": False,
    # Older Managers write these, and the stock client has stopped reading them.
    "client_download_url": "",
    "client_new_version_text": "",
    "client_version_check_url": "",
    "network_test_url": "",
}

# Each with the stock client's default, at which it draws no warning.
NOT_ACTED_ON_OPTIONS: dict[str, Value] = {
    "allow_gui_rpc_get": False,
    "data_dir": "",
    "dont_suspend_nci": False,
    "exit_before_start": False,
    "force_auth": "default",
    "http_1_0": False,
    "http_transfer_timeout_bps": 10.0,
    "lower_client_priority": False,
    "max_overdue_days": -1.0,
    "max_stderr_file_size": 0.0,
    "max_stdout_file_size": 0.0,
    "no_disk_usage": False,
    "no_opencl": False,
    "rec_half_life_days": 10.0,
    "run_apps_manually": False,
    "save_stats_days": 30.0,
    "stderr_head": False,
    "use_certs": False,
    "use_certs_only": False,
    "vbox_window": False,
}

IGNORE_TAGS = {
    "ignore_nvidia_dev": "NVIDIA",
    "ignore_cuda_dev": "NVIDIA",
    "ignore_ati_dev": "ATI",
    "ignore_intel_dev": "intel_gpu",
}

ALWAYS_SO_LOG_FLAGS = ("file_xfer", "sched_ops", "task")
_TOPICS = """android async_file benchmark checkpoint coproc cpu_sched dcf disk_usage file_xfer gui_rpc gui_rpc_msg
    heartbeat http http_xfer idle_detection mem_usage network_status notice poll priority proxy sched_op scrsave slot
    sporadic state statefile suspend task time trickle work_fetch"""
NOT_ACTED_ON_LOG_FLAGS = (
    *("app_msg_receive", "app_msg_send", "cpu_sched", "cpu_sched_status", "rr_simulation", "rrsim_detail"),
    *("unparsed_xml", *(f"{topic}_debug" for topic in _TOPICS.split())),
)

# Each with the values that stock clients have had as its default, and with no limit.
NOT_ACTED_ON_PREFS = {"max_cpus": (0,), "vm_max_used_pct": (0, 75, 100)}
ABOUT_PREFS = ("source_project", "mod_time", "override_file_present")
