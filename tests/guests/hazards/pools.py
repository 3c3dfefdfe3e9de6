"""Records one range for each of 20 tasks, in a pool of each kind."""

import multiprocessing

import nvtx


def task(method):
    with nvtx.annotate(method):
        return len(method)


if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(3) as pool:
            print(sum(pool.map(task, [method] * 20)))
