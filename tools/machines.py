"""The CPUs that ACL can be bound for."""

import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    name: str
    elf_code: int
    triplet: str
    debian: str
    wheel: str
    loader: str
    qemu: str
    emulated_cpu: str  # qemu's own default, "max", is several times slower
    flags: tuple[str, ...] = ()

    @property
    def is_host(self) -> bool:
        """Asks Python, not the kernel: 32-bit Raspberry Pi OS runs on a 64-bit kernel."""
        return getattr(sys.implementation, "_multiarch", "") == self.triplet

    @property
    def compiler(self) -> str:
        return "g++" if self.is_host else f"{self.triplet}-g++"

    @property
    def emulators(self) -> tuple[str, str]:
        return f"{self.qemu}-static", self.qemu

    def library_dirs(self, root: Path) -> list[Path]:
        return [root / "usr/lib" / self.triplet, root / "lib" / self.triplet]


AARCH64 = Machine(
    name="aarch64",
    elf_code=183,
    triplet="aarch64-linux-gnu",
    debian="arm64",
    wheel="aarch64",
    loader="ld-linux-aarch64.so.1",
    qemu="qemu-aarch64",
    emulated_cpu="cortex-a72",
)
ARMHF = Machine(
    name="armhf",
    elf_code=40,
    triplet="arm-linux-gnueabihf",
    debian="armhf",
    wheel="armv7l",
    loader="ld-linux-armhf.so.3",
    qemu="qemu-arm",
    emulated_cpu="cortex-a15",
    flags=("-march=armv7-a", "-mfpu=neon", "-Wno-psabi"),
)
X86_64 = Machine(
    name="x86_64",
    elf_code=62,
    triplet="x86_64-linux-gnu",
    debian="amd64",
    wheel="x86_64",
    loader="ld-linux-x86-64.so.2",
    qemu="qemu-x86_64",
    emulated_cpu="max",
)
MACHINES = (AARCH64, ARMHF, X86_64)
BOARDS = {machine.name: machine for machine in (AARCH64, ARMHF)}


def default_target() -> Machine:
    return ARMHF if ARMHF.is_host else AARCH64
