"""The fake agent's process: it joins its standard streams to a socket, and obeys lines with "!"."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
hello = {"pid": os.getpid(), "cwd": os.path.realpath("."), "env": dict(os.environ)}
link.sendall(json.dumps(hello).encode() + b"\n")
tools = []


def carry_input():
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            link.sendall(data)
    link.shutdown(socket.SHUT_WR)


def flood_stderr(megabytes):
    for _ in range(megabytes):
        sys.stderr.buffer.write(b"x" * 2**20)
    sys.stderr.flush()


def obey(order, argument):
    if order == "tool":  # It leaves the process group, and keeps the output pipes open.
        tool = ["sleep", argument]
        tools.append(subprocess.Popen(tool, stdin=subprocess.DEVNULL, start_new_session=True))
    elif order == "ignore_sigterm":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    elif order == "flood":
        flood_stderr(argument)
    elif order == "exit":
        os._exit(argument)


threading.Thread(target=carry_input, daemon=True).start()
for line in link.makefile("rb"):
    if line.startswith(b"!"):
        obey(*json.loads(line[1:]))
    else:
        with suppress(OSError):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
os._exit(0)
