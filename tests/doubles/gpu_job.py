"""A job for the driver doubles: it opens a context on every GPU in sight, allocates, and works until told to stop."""

import argparse
import ctypes
import json
import os
import sys
import time
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p, create_string_buffer


class JobError(Exception):
    pass


class Library:
    def __init__(self, name):
        self.raw = ctypes.CDLL(name)

    def call(self, name, *arguments):
        if status := getattr(self.raw, name)(*arguments):
            raise JobError(f"{name} failed with error {status}")

    def create(self, name, *arguments):
        function, status = getattr(self.raw, name), c_int()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        if status.value:
            raise JobError(f"{name} failed with error {status.value}")
        return c_void_p(handle)


def dashed(raw):
    digits = raw.hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


class CudaGpu:
    @classmethod
    def in_sight(cls):
        cuda, count = Library("libcuda.so.1"), c_int()
        cuda.call("cuInit", 0)
        cuda.call("cuDeviceGetCount", byref(count))
        return [cls(cuda, ordinal) for ordinal in range(count.value)]

    def __init__(self, cuda, ordinal):
        self.cuda, self.ordinal, self.context = cuda, ordinal, c_void_p()
        raw, name, major, minor = create_string_buffer(16), create_string_buffer(96), c_int(), c_int()
        cuda.call("cuDeviceGetUuid_v2", raw, ordinal)
        cuda.call("cuDeviceGetName", name, len(name), ordinal)
        cuda.call("cuDeviceComputeCapability", byref(major), byref(minor), ordinal)
        self.uuid = ("MIG-" if b" MIG " in name.value else "GPU-") + dashed(raw.raw)
        self.capability = major.value, minor.value

    def open(self, size):
        self.cuda.call("cuCtxCreate_v2", byref(self.context), 0, self.ordinal)
        if size:
            self.cuda.call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(size))

    def work(self):
        self.cuda.call("cuCtxSetCurrent", self.context)
        if hasattr(self.cuda.raw, "cuLaunchKernel"):
            self.cuda.call("cuLaunchKernel", None, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        else:
            self.cuda.call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(1))
        self.cuda.call("cuCtxSynchronize")


class OpenClGpu:
    @classmethod
    def in_sight(cls):
        opencl, platforms, count = Library("libOpenCL.so.1"), (c_void_p * 16)(), c_uint()
        opencl.call("clGetPlatformIDs", len(platforms), platforms, byref(count))
        found = []
        for platform in platforms[: count.value]:
            devices = (c_void_p * 64)()
            if not opencl.raw.clGetDeviceIDs(c_void_p(platform), c_uint64(4), len(devices), devices, byref(count)):
                found += [cls(opencl, c_void_p(device)) for device in devices[: count.value]]
        return list({gpu.uuid: gpu for gpu in found}.values())

    def __init__(self, opencl, device):
        self.opencl, self.device, self.queue = opencl, device, None
        vendor, major, minor = (int.from_bytes(self.info(name), sys.byteorder) for name in (0x1001, 0x4000, 0x4001))
        raw = self.info(0x106A)
        prefix = "" if vendor == 0x8086 else "MIG-" if b" MIG " in self.info(0x102B, 96) else "GPU-"
        self.uuid = prefix + (raw.decode() if vendor == 0x1002 else dashed(raw))
        self.capability = major, minor

    def info(self, name, room=16):
        value, size = create_string_buffer(room), c_size_t()
        self.opencl.call("clGetDeviceInfo", self.device, name, c_size_t(room), value, byref(size))
        return value.raw[: size.value]

    def open(self, size):
        context = self.opencl.create("clCreateContext", None, 1, byref(self.device), None, None)
        self.queue = self.opencl.create("clCreateCommandQueue", context, self.device, c_uint64(0))
        if size:
            self.opencl.create("clCreateBuffer", context, c_uint64(1), c_size_t(size), None)

    def work(self):
        self.opencl.call("clEnqueueNDRangeKernel", self.queue, None, 1, None, None, None, 0, None, None)
        self.opencl.call("clFinish", self.queue)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--mib", type=int, default=0, help="memory to allocate on each GPU")
    parser.add_argument("--seconds", type=float, help="how long to work; by default 0, or 120 with --until")
    parser.add_argument("--until", help="stop as soon as this file exists")
    parser.add_argument("--log", help="append a line of JSON for each event: start, ready, and done or error")
    parser.add_argument("--name", default="")
    parser.add_argument("--min-capability", type=lambda text: tuple(map(int, text.split("."))), default=(0, 0))
    return parser.parse_args()


def run(options, uuids, record):
    gpus = (CudaGpu if options.api == "cuda" else OpenClGpu).in_sight()
    if not gpus:
        raise JobError("no GPU is in sight")
    for gpu in gpus:
        uuids.append(gpu.uuid)
        if gpu.capability < options.min_capability:
            raise JobError("no kernel image for capability {}.{}".format(*gpu.capability))
        gpu.open(options.mib << 20)
    record("ready")
    seconds = options.seconds if options.seconds is not None else 120 if options.until else 0
    deadline = time.monotonic() + seconds
    while True:
        for gpu in gpus:
            gpu.work()
        left = deadline - time.monotonic()
        if left <= 0 or (options.until and os.path.exists(options.until)):
            return
        time.sleep(min(left, 0.05))


def main():
    options, uuids = parse_arguments(), []

    def record(event, **more):
        if options.log:
            entry = {"event": event, "time": time.time(), "pid": os.getpid(), "name": options.name, "uuids": uuids}
            with open(options.log, "a") as log:
                log.write(json.dumps(entry | more) + "\n")

    record("start")
    try:
        run(options, uuids, record)
    except (JobError, OSError) as error:
        record("error", message=str(error))
        sys.exit(f"gpu_job: {error}")
    record("done")


if __name__ == "__main__":
    main()
