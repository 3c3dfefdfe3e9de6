"""Repeats one step, eagerly and as a graph that it captures anew now and then, until stdin ends."""

import itertools
import select
import sys

import torch

torch.manual_seed(0)
weights, batch = torch.randn(512, 512, device="cuda"), torch.randn(64, 512, device="cuda")
wanted = (batch @ weights).relu()
print("ready", flush=True)
for step in itertools.count():
    if select.select([sys.stdin], [], [], 0.001)[0]:
        break
    if step % 100 == 0:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            replayed = (batch @ weights).relu()
    graph.replay()
    assert torch.allclose((batch @ weights).relu(), wanted) and torch.allclose(replayed, wanted, atol=1e-3)
print("every step was right")
