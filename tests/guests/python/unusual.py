"""Uses of PyTorch that the ranges for modules, checkpoints and compiling could harm, or be lost to."""

import gc
import pickle

import torch
import torch.distributed.checkpoint
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = (nn.Sequential(nn.Linear(2, 2), nn.ReLU()) for _ in range(2))

    def forward(self, values):
        return self.decoder[:1](self.encoder[:1](values))


class Traced(nn.Module):
    def forward(self, values):
        return values + 1


def scripted(values: torch.Tensor):
    torch.autograd.backward([values.sum()])
    torch.save(values, "values.pt")


torch.manual_seed(0)
net, traced = Net(), Traced()
print([net(torch.ones(2)).tolist() for _ in range(3)])
torch.jit.script(scripted)(torch.ones(2, requires_grad=True))
savers = [torch.save, getattr(torch.distributed.checkpoint, "save", None)]
print(pickle.loads(pickle.dumps(savers)) == savers)

gc.disable()
torch.fx.symbolic_trace(traced)
print([traced(torch.ones(1)).item() for _ in range(10)])

torch.compiler.reset()
print(torch.compile(lambda values: values * 2, backend="eager")(torch.ones(1)))
