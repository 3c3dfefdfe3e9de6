"""Rank 1 never gets its ninth batch, and rank 0 waits for it in an all-reduce."""

import threading

import torch
import torch.distributed as dist


def wait_for_shard() -> None:
    threading.Event().wait()  # shard


torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(25):
    if dist.get_rank() == 1 and step == 8:
        wait_for_shard()
    model(torch.randn(32, 256)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
