"""Trains on the CPU under torch.profiler, with a slow data set, and writes its trace to profile.json.gz."""

import time

import torch
from torch.profiler import profile, schedule


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(0.1)
        return torch.ones(16)


model = torch.nn.Linear(16, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
with profile(
    schedule=schedule(wait=0, warmup=1, active=4, repeat=1),
    record_shapes=True,
    with_stack=True,
    on_trace_ready=lambda profiler: profiler.export_chrome_trace("profile.json.gz"),
) as profiler:
    for batch in torch.utils.data.DataLoader(Slow(), batch_size=2):
        model(batch).sum().backward()
        optimizer.step()
        profiler.step()
