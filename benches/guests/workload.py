"""Parses, compresses, stores and queries records, with a worker thread behind a queue."""

import json
import queue
import sqlite3
import tempfile
import threading
import zlib
from pathlib import Path


def store(batches, directory):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE words (word TEXT, count INTEGER)")
    for number, batch in enumerate(iter(batches.get, None)):
        path = Path(directory, f"{number % 10}.z")
        path.write_bytes(zlib.compress(batch.encode()))
        database.executemany("INSERT INTO words VALUES (?, ?)", json.loads(zlib.decompress(path.read_bytes())))
    database.execute("SELECT word, sum(count) FROM words GROUP BY 1").fetchall()


with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
    batches = queue.Queue(4)
    worker = threading.Thread(target=store, args=(batches, directory))
    worker.start()
    for first in range(0, 100_000, 1000):
        batches.put(json.dumps([(f"word {number % 977}", number) for number in range(first, first + 1000)]))
    batches.put(None)
    worker.join()
