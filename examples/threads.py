"""Python threads that hash and compress, annotated with the `nvtx` package."""

import hashlib
import zlib
from concurrent.futures import ThreadPoolExecutor

import nvtx


def pack(seed: int) -> int:
    with nvtx.annotate("hash", color="blue"):
        data = hashlib.shake_128(bytes([seed])).hexdigest(100_000).encode()
    with nvtx.annotate("compress", domain="codec", payload=seed):
        return len(zlib.compress(data))


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        print(sum(pool.map(pack, range(40))), "bytes")
