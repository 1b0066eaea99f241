"""Cold disks: a slow or dead FUSE mount, and files evicted from the page cache."""

import os
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from . import installs


def _slowfs() -> Path:
    source, program = Path(__file__).with_name("slowfs.c"), installs.CACHE / "slowfs"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        fuse = installs.fetch("fuse")
        flags = [f"-I{fuse}/include/fuse3", f"-L{fuse}/lib", f"-Wl,-rpath,{fuse}/lib", "-lfuse3"]
        subprocess.run([installs.require("cc"), "-O2", source, "-o", program, *flags], check=True)
    return program


class SlowMount:
    """A fresh, and so cold, mirror of `source` at `path`, where every request takes `seconds`.

    With `megabytes`, all reads share a link that carries so many a second.
    """

    def __init__(
        self, source: Path, seconds: float, path: Path | None = None, megabytes: int = 0
    ) -> None:
        if os.name != "posix" or os.geteuid() or not os.path.exists("/dev/fuse"):
            raise installs.UnavailableError("a FUSE mount needs root and /dev/fuse")
        self._umount = installs.require("umount")
        self._scratch = tempfile.TemporaryDirectory()
        self._counters = Path(self._scratch.name, "counters")
        self._counters.write_bytes(bytes(32))
        self.path = path or Path(self._scratch.name, "mount")
        self.path.mkdir(exist_ok=True)
        command = [_slowfs(), source, self.path, str(round(seconds * 1e6)), str(megabytes)]
        command.append(self._counters)
        self.server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        # The mount table, and not a stat, which would be the mount's first request.
        while f" {self.path} " not in Path("/proc/self/mountinfo").read_text():
            if self.server.poll() is not None:
                raise installs.UnavailableError(f"cannot mount: {self.server.communicate()[1]}")
            time.sleep(0.002)

    def counts(self) -> tuple[int, int]:
        """The requests and the bytes served so far."""
        return struct.unpack_from("QQ", self._counters.read_bytes())

    def most_at_once(self) -> int:
        """The most requests that have overlapped."""
        return struct.unpack("4Q", self._counters.read_bytes())[3]

    def hang(self) -> None:
        self.server.send_signal(signal.SIGSTOP)
        os.waitpid(self.server.pid, os.WUNTRACED)

    def resume(self) -> None:
        self.server.send_signal(signal.SIGCONT)

    def __enter__(self) -> "SlowMount":
        return self

    def __exit__(self, *_: object) -> None:
        self.server.kill()
        self.server.communicate()
        subprocess.run([self._umount, "-lc", self.path], capture_output=True)
        self._scratch.cleanup()


def evict(paths: list[Path]) -> None:
    os.sync()
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)
