"""Runs a command on a terminal of 80 columns, and prints what it showed there."""

import contextlib
import os
import pty
import sys
import termios

pid, terminal = pty.fork()
if pid == 0:
    termios.tcsetwinsize(1, (24, 80))
    os.execve(sys.argv[1], sys.argv[1:], {**os.environ, "TERM": "xterm"})
with contextlib.suppress(OSError):
    while shown := os.read(terminal, 4096):
        sys.stdout.buffer.write(shown)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
