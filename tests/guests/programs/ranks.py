"""One rank of a job under torchrun. Only the steps between the two barriers are inside `measured`."""

import nvtx
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
with nvtx.annotate("warm-up"):
    pass
dist.barrier()
with nvtx.annotate("measured"):
    for _ in range(10 + dist.get_rank()):
        with nvtx.annotate("step"):
            pass
    dist.barrier()
dist.destroy_process_group()
