"""A local Ray cluster whose actors are profiled through its `nsight` runtime environment."""

import os
import sys

import nvtx
import ray


@ray.remote(num_cpus=0, runtime_env={"nsight": "default"})
class Worker:
    def work(self, rank):
        # As Ray Train does.
        os.environ["RANK"] = str(rank)
        for _ in range(10 + rank):
            with nvtx.annotate("step"):
                pass
        return os.getpid()


ray.init(address="local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
workers = [Worker.remote() for _ in range(2)]
print(*ray.get([worker.work.remote(rank) for rank, worker in enumerate(workers)]))
ray.shutdown()
