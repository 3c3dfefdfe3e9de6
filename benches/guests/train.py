"""train.py WIDTH [profiled]: for each line of input, trains a small transformer for ten steps and prints the time."""

import contextlib
import sys
import time

import torch

torch.set_num_threads(1)
width = int(sys.argv[1])
model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True), 2)
optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(8, 32, width)
for _ in sys.stdin:
    is_profiled = "profiled" in sys.argv
    with torch.profiler.profile(with_stack=True, record_shapes=True) if is_profiled else contextlib.nullcontext():
        start = time.perf_counter()
        for _ in range(10):
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        seconds = time.perf_counter() - start
    print(seconds, flush=True)
