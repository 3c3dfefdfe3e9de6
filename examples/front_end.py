"""A front-end of its own: starts a program under `cutrace collect`, and captures one second of it.

python3 examples/front_end.py ./server ARGS
"""

import json
import os
import subprocess
import sys
import time
from typing import Any


class Collector:
    def __init__(self, *options: str) -> None:
        self.process = subprocess.Popen(
            ["cutrace", "collect", *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.environment: dict[str, str] = self.read_reply()["environment"]

    def read_reply(self) -> Any:
        assert self.process.stdout
        reply = json.loads(self.process.stdout.readline())
        if not reply["ok"]:
            sys.exit(reply["error"])
        return reply

    def ask(self, command: str, *options: str) -> Any:
        print(json.dumps({"command": command, "options": options}), file=self.process.stdin, flush=True)
        return self.read_reply()


def main(program: list[str]) -> None:
    collector = Collector("--start-later=true")
    child = subprocess.Popen(program, env={**os.environ, **collector.environment})
    collector.ask("start", "-o", "one-second")
    time.sleep(1)
    print("the trace is", collector.ask("stop")["file"])
    child.terminate()
    child.wait()
    collector.ask("finish")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
