"""One rank of a job under torchrun. Rank 1 does more before each step."""

import torch
import torch.distributed as distributed
from scenes import augment

torch.set_num_threads(1)
distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(20):
    augment(0.1 * distributed.get_rank())
    model(torch.ones(4, 64)).sum().backward()
    optimizer.step()
distributed.destroy_process_group()
