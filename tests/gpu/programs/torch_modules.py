"""Captures a model in a graph. Its window then has five steps of training, and five replays."""

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(256, 256) for _ in range(3))

    def forward(self, values):
        for layer in self.layers:
            values = layer(values).relu()
        return values


torch.manual_seed(0)
net, batch, graph = Net().cuda(), torch.randn(64, 256, device="cuda"), torch.cuda.CUDAGraph()
net(batch).sum().backward()
with torch.no_grad(), torch.cuda.graph(graph):
    result = net(batch)
torch.cuda.synchronize()
with torch.cuda.profiler.profile():
    for _ in range(5):
        net(batch).sum().backward()
        graph.replay()
    torch.cuda.synchronize()
print(result.sum().item())
