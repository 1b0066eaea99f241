"""The platform as a value, so that any layout can be searched on any machine."""

from __future__ import annotations

import os
import sys


class Platform:
    """An operating system and a processor, with the folder names that NVIDIA gives them."""

    def __init__(self, name: str, machine: int, arch_folders: tuple[str, ...]) -> None:
        self.name = name
        self.windows = name.startswith("windows")
        #: The processor's code in an ELF or PE header.
        self.machine = machine
        self.arch_folders = arch_folders
        self.multiarch = name.partition("-")[2].replace("ppc", "powerpc") + "-linux-gnu"

    def __repr__(self) -> str:
        return self.name


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux-x86_64", 62, ("x86_64-linux",)),
        Platform("linux-aarch64", 183, ("sbsa-linux", "aarch64-linux")),
        Platform("linux-ppc64le", 21, ("ppc64le-linux",)),
        Platform("windows-x86_64", 0x8664, ("x64", "x86_64")),
        Platform("windows-arm64", 0xAA64, ("arm64",)),
    )
}


def host_name() -> str:
    """The interpreter's platform. It is a key of PLATFORMS wherever CUDA runs."""
    if sys.maxsize < 2**32:
        return "32-bit Python"
    if sys.platform == "win32":
        return "windows-arm64" if "ARM64" in sys.version else "windows-x86_64"
    if sys.platform == "linux":
        return f"linux-{os.uname().machine}"
    return "macOS" if sys.platform == "darwin" else sys.platform
