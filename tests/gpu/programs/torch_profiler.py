"""Multiplies matrices before, inside and after torch.profiler, and prints what that saw, unless it is `off`."""

import contextlib
import json
import sys

import torch
from torch.profiler import ProfilerActivity, profile

matrix = torch.randn(4096, 4096, device="cuda")


def multiply(phase):
    with torch.cuda.nvtx.range(phase):
        for _ in range(20):
            matrix @ matrix
    torch.cuda.synchronize()


multiply("before")
profiler = (
    contextlib.nullcontext() if "off" in sys.argv else profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
)
with profiler:
    multiply("inside")
multiply("after")
if "off" not in sys.argv:
    kernels = [
        event
        for event in profiler.events()
        if event.device_type == torch.autograd.DeviceType.CUDA and "gemm" in event.name
    ]
    print(json.dumps([1000 * event.device_time for event in kernels]))
