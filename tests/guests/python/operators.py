"""A model with an operator that launches on the simulated GPU. With `profiled`, torch.profiler records it too."""

import contextlib
import json
import sys

import torch
from driver import capture, cuda, kernel, launch, stream
from torch import nn

FORWARD, BACKWARD = kernel("scale", 20), kernel("scale_backward", 30)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(_, values):
        launch(*FORWARD)  # launch
        return values * 2

    @staticmethod
    def backward(_, gradient):
        launch(*BACKWARD)
        return gradient * 2


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.ln_2, self.absent = nn.LayerNorm(8), nn.LayerNorm(8), None
        self.register_module("unset", None)
        self.mlp = Mlp()

    def forward(self, values):
        return self.mlp(self.ln_2(self.ln_1(values)))


class Mlp(nn.Linear):
    def __init__(self):
        super().__init__(8, 8, bias=False)

    def forward(self, values):
        return Scale.apply(super().forward(values))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(Block(), Block())

    def forward(self, values):
        return self.layers(values)


torch.manual_seed(0)
net, batch = Net(), torch.randn(3, 5, 8)
profiler = torch.profiler.profile(record_shapes=True) if "profiled" in sys.argv else contextlib.nullcontext()
with profiler:
    for _ in range(4):
        with torch.profiler.record_function("step"):
            net(batch).sum().backward()
    torch.ones(1, 2, 1, 2, 1, 3, dtype=torch.bfloat16).add(torch.ones(3, dtype=torch.int64), alpha=2)
if "profiled" in sys.argv:
    profiler.export_chrome_trace("profile.json")
else:
    with torch.no_grad():
        graph = capture(lambda: net(batch))
    for _ in range(5):
        cuda.cuGraphLaunch(graph, stream)
    cuda.cuStreamSynchronize(stream)
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
    print(json.dumps([net(batch).sum().item(), [part.tolist() for part in (nested * 2).unbind()]]))
