"""Slow work shows a line on a terminal and erases it. The work is a command that waits until it is let go."""

import os
import pty
import subprocess
import sys
from pathlib import Path

module, gate = sys.argv[1], Path(sys.argv[2])
gate.unlink(missing_ok=True)
command = ["hloc", "reduce", module, f"--command=until test -e '{gate}'; do sleep 0.1; done"]
terminal, device = pty.openpty()
piped = subprocess.Popen(command, stderr=subprocess.PIPE)
dumb = subprocess.Popen(command, stderr=device, env=os.environ | {"TERM": "dumb"})
other_terminal, other_device = pty.openpty()
shown = subprocess.Popen(command, stderr=other_device)


def read_until(descriptor, ending):
    text = b""
    while ending not in text:
        text += os.read(descriptor, 4096)
    return text


try:
    text = read_until(other_terminal, b"[3 s]")
finally:
    gate.touch()
assert text.startswith(b"\r[2 s] running the command\x1b[K"), text
assert b"\r\x1b[Kerror: there is nothing to reduce" in read_until(other_terminal, b"to reduce")
assert read_until(terminal, b"to reduce").startswith(b"error: ")
assert piped.communicate()[1].startswith(b"error: ")
assert shown.wait() == dumb.wait() == piped.wait() == 1
