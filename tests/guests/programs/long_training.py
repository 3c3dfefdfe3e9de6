"""Trains on the CPU, with DataLoader workers, until stdin ends. Every epoch must end at the same loss."""

import select
import sys

import torch
from torch.utils.data import DataLoader, TensorDataset


def epoch():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    samples = TensorDataset(torch.randn(4096, 256), torch.randn(4096, 1))
    for inputs, targets in DataLoader(samples, batch_size=64, num_workers=2):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
    return loss.item()


first = epoch()
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    assert epoch() == first
