"""Launches from every kind of frame, and prints Python's own account of the stack at each launch, as JSON."""

import asyncio
import json
import sys
import threading

from driver import context, cuda, kernel, launch

KERNEL, stacks = kernel("probe", 1), []


def note():
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        stack.append(f"{getattr(code, 'co_qualname', code.co_name)} ({code.co_filename}:{frame.f_lineno})")
        frame = frame.f_back
    stacks.append(stack[:250])


def here(*_):
    return launch(*KERNEL), note()


def generator():
    yield here()
    yield from (here() for _ in range(2))


async def coroutine():
    await asyncio.sleep(0)
    here()


class Größe:
    def __init__(self):
        here()

    @property
    def 值(self):
        try:
            raise ValueError
        except ValueError:
            return here(
                here(),
                [here() for _ in range(2)],
            )
        finally:
            here()


def recurse(depth):
    return recurse(depth - 1) if depth else here()


list(generator())
asyncio.run(coroutine())
# Often enough for the interpreter to specialise the calls.
for _ in range(100):
    _ = Größe().值
sorted(range(2), key=lambda _: here())
recurse(300)
thread = threading.Thread(target=lambda: (cuda.cuCtxSetCurrent(context), here()))
thread.start()
thread.join()
# Long jumps of line, forwards and back, and a line with a great deal of bytecode.
source = "for _ in range(2):" + "\n" * 300 + f"  here({'sys, ' * 200})" + "\n" * 70_000 + "  here()"
exec(compile(source, "long \U0001f600.py", "exec"))
# Each is freed before the next is made, mostly at the same address. There are more than a thread remembers.
for number in range(34_000):
    exec(compile("\n" * (number % 7) + "here()", f"made{number}.py", "exec"))
json.dump(stacks, sys.stdout)
