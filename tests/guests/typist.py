"""typist.py [AWAITED KEYS]... -- COMMAND

Runs a command on a terminal and types at it. What it shows goes to stderr, and its status to stdout.
"""

import contextlib
import os
import pty
import signal
import sys

end = sys.argv.index("--")
pairs, command = sys.argv[1:end], sys.argv[end + 1 :]
pid, terminal = pty.fork()
if pid == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp(command[0], command)
for awaited, keys in zip(pairs[::2], pairs[1::2], strict=True):
    shown = b""
    while not shown.endswith(awaited.encode()):
        shown += os.read(terminal, 1)
        os.write(2, shown[-1:])
    os.write(terminal, keys.encode())
status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
os.set_blocking(terminal, False)
with contextlib.suppress(OSError):
    while shown := os.read(terminal, 4096):
        os.write(2, shown)
print(status)
