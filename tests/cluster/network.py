"""Machines made of network and mount namespaces: joined by a bridge, with no route out and no shared disk."""

import contextlib
import os
import signal
import subprocess
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from servers import wait_until


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@dataclass
class Machine:
    namespace: str
    network: Network
    holder: subprocess.Popen
    """Keeps the machine's mounts alive."""
    environment: dict = field(default_factory=dict)

    @property
    def log(self):
        return self.network.logs / f"{self.namespace}.log"

    def command(self, *words):
        enter = ["nsenter", f"--target={self.holder.pid}", "--net", "--mount", "--uts", f"--wdns={self.network.disk}"]
        return [*enter, *map(str, words)]

    def path(self, name):
        """Of a file on its disk, as the test sees it."""
        return Path(f"/proc/{self.holder.pid}/root{self.network.disk}", name)

    def run(self, *words, **variables):
        return subprocess.run(self.command(*words), env=self.environment | variables, capture_output=True, text=True)

    def succeed(self, *words, **variables):
        done = self.run(*words, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self, *words):
        with self.log.open("a") as file:
            process = subprocess.Popen(self.command(*words), env=self.environment, stdout=file, stderr=file)
        self.network.started.append(process)
        return process

    def await_port(self, port, server):
        wait_until(lambda: self.run("ss", "-Hltn", f"sport = :{port}").stdout, server)

    def power_off(self):
        """All processes in the namespace stem from this test."""
        while True:
            processes = ip("netns", "pids", self.namespace).split()
            if not processes:
                return
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(process), signal.SIGKILL)


class Network(contextlib.ExitStack):
    """Each machine has a disk of its own at the same path."""

    def __init__(self, names, disk, logs):
        super().__init__()
        self.disk = disk
        self.logs = logs
        self.started = []
        self.prefix = uuid.uuid4().hex[:6]
        self.addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
        hosts = "".join(f"{address} {name}\n" for name, address in self.addresses.items())
        (logs / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        self.callback(lambda: [process.wait() for process in self.started])
        self.switch = self._namespace("switch")
        ip("-n", self.switch, "link", "add", "bridge", "up", "type", "bridge")

    def boot(self, name):
        namespace = self._namespace(name)
        ip("-n", self.switch, "link", "add", f"to{name}", "type", "veth", "peer", "name", "eth0", "netns", namespace)
        ip("-n", self.switch, "link", "set", f"to{name}", "master", "bridge", "up")
        ip("-n", namespace, "address", "add", f"{self.addresses[name]}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", namespace, "link", "set", link, "up")
        script = (
            'hostname "$0" && mount --bind "$1" /etc/hosts && mount -t tmpfs none "$2" && '
            "mount -t tmpfs none /dev/shm && echo up && exec sleep infinity"
        )
        command = ["ip", "netns", "exec", namespace, "unshare", "--uts", "sh", "-c", script]
        holder = subprocess.Popen([*command, name, self.logs / "hosts", self.disk], stdout=subprocess.PIPE)
        self.started.append(holder)
        machine = Machine(namespace, self, holder)
        self.callback(machine.power_off)
        assert holder.stdout.readline() == b"up\n"
        assert "default" not in ip("-n", namespace, "route")
        return machine

    def _namespace(self, name):
        namespace = f"{self.prefix}-{name}"
        ip("netns", "add", namespace)
        self.callback(ip, "netns", "delete", namespace)
        return namespace
