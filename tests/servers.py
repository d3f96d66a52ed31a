"""Waiting for processes and servers that a test starts."""

import contextlib
import socket
import subprocess
import sys
import time


def wait_until(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(out, port):
    """`shieldbench ui` on a results folder."""
    server = subprocess.Popen([sys.executable, "-m", "shieldbench", "ui", "--out", str(out), "--port", str(port)])
    try:
        wait_until(lambda: listening(port), server)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()
