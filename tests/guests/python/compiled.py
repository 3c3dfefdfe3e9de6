"""Trains under torch.compile, and prints the results, the graphs, and the reasons for breaks between them."""

import copy
import pickle

import torch
from torch import nn
from torch._dynamo.utils import counters


class Broken(nn.Linear):
    def forward(self, values):
        values = super().forward(values)
        torch._dynamo.graph_break()
        return values.relu()


def step(model, optimizer, batch):
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


torch.manual_seed(0)
for middle in (nn.Linear, Broken):
    model = nn.Sequential(nn.Linear(8, 8), middle(8, 8), nn.Linear(8, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=middle is nn.Linear, dynamic=True)
    print([step(compiled, optimizer, torch.randn(rows, 8)).item() for rows in (2, 3, 4)])
    whole_step = torch.compile(step, backend="aot_eager")
    print([whole_step(model, optimizer, torch.randn(2, 8)).item() for _ in range(3)])
    print(sorted(counters["stats"].items()), sum(counters["graph_break"].values()))


class Late(nn.Linear):
    """Its calls come after torch.fx has traced."""


late = pickle.loads(pickle.dumps(copy.deepcopy(Late(2, 2))))
print([late(torch.ones(2)).sum().item() for _ in range(3)])
