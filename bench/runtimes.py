"""Just enough of HIP and of OpenCL to launch a workload and read its result."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from workloads import Workload

Launch = Callable[[], None]
"""Launches and waits."""
Result = Callable[[], bytes]


class Hip:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libamdhip64.so")

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.library, name)(*args):
            raise SystemExit(f"{name} returned {status}")

    def upload(self, content: bytes) -> c_void_p:
        pointer = c_void_p()
        self.call("hipMalloc", byref(pointer), c_size_t(len(content)))
        self.call("hipMemcpyHtoD", pointer, content, c_size_t(len(content)))
        return pointer

    def launcher(self, image: bytes, symbol: str, sizes: list[int], values: list[Any]) -> Launch:
        """`sizes` is the grid, the block and the LDS."""
        module, function = c_void_p(), c_void_p()
        self.call("hipModuleLoadData", byref(module), image)
        self.call("hipModuleGetFunction", byref(function), module, symbol.encode())
        params = (c_void_p * len(values))(*map(ctypes.addressof, values))

        def launch(_alive: list[Any] = values) -> None:
            self.call("hipModuleLaunchKernel", function, *sizes, None, params, None)
            self.call("hipDeviceSynchronize")

        return launch

    def prepare(self, work: Workload) -> tuple[Launch, Result]:
        values = [self.upload(arg.tobytes()) if isinstance(arg, np.ndarray) else arg for arg in work.args]

        def result() -> bytes:
            content = ctypes.create_string_buffer(work.args[work.output].nbytes)
            self.call("hipMemcpyDtoH", content, values[work.output], c_size_t(len(content)))
            return content.raw

        return self.launcher(work.image, work.symbol, [*work.grid, 1, work.block, 1, 1, work.lds], values), result


class OpenCl:
    """The first device of the first platform that `library` has."""

    ANY_DEVICE, COPY_HOST_POINTER, PLATFORM_VERSION = 0xFFFFFFFF, 1 << 5, 0x901

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.platform, self.device = c_void_p(), c_void_p()
        self.call("clGetPlatformIDs", 1, byref(self.platform), None)
        self.call("clGetDeviceIDs", self.platform, c_uint64(self.ANY_DEVICE), 1, byref(self.device), None)
        self.context = self.create("clCreateContext", None, 1, byref(self.device), None, None)
        self.queue = self.create("clCreateCommandQueue", self.context, self.device, c_uint64(0))

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.library, name)(*args):
            raise SystemExit(f"{name} returned {status}")

    def create(self, name: str, *args: object) -> c_void_p:
        function, status = getattr(self.library, name), c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*args, byref(status)))
        if status.value:
            raise SystemExit(f"{name} returned {status.value}")
        return handle

    def version(self) -> str:
        text = ctypes.create_string_buffer(1024)
        self.call("clGetPlatformInfo", self.platform, self.PLATFORM_VERSION, c_size_t(len(text)), text, None)
        return text.value.decode()

    def prepare(self, work: Workload) -> tuple[Launch, Result]:
        source = c_char_p((work.opencl or "").encode())
        program = self.create("clCreateProgramWithSource", self.context, 1, byref(source), None)
        self.call("clBuildProgram", program, 0, None, None, None, None)
        kernel = self.create("clCreateKernel", program, work.symbol.encode())
        buffer = (self.context, c_uint64(self.COPY_HOST_POINTER))
        values = [
            self.create("clCreateBuffer", *buffer, c_size_t(arg.nbytes), arg.tobytes())
            if isinstance(arg, np.ndarray)
            else arg
            for arg in work.args
        ]
        for index, value in enumerate(values):
            self.call("clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(value)), byref(value))
        items, block = c_size_t(work.grid[0] * work.block), c_size_t(work.block)

        def launch() -> None:
            self.call("clEnqueueNDRangeKernel", self.queue, kernel, 1, None, byref(items), byref(block), 0, None, None)
            self.call("clFinish", self.queue)

        def result() -> bytes:
            content = ctypes.create_string_buffer(work.args[work.output].nbytes)
            extent = c_size_t(0), c_size_t(len(content))
            self.call("clEnqueueReadBuffer", self.queue, values[work.output], 1, *extent, content, 0, None, None)
            return content.raw

        return launch, result
