"""Posing as a board: qemu serves a root's /proc and /sys to the worker, and ACL picks kernels by them."""

from pathlib import Path

from acl_py._generated import build_config
from acl_py._transport import launch

# Each core's MIDR_EL1: Arm's code, the variant, 0xF, the part number and the revision.
A53, A55R0, A55R1, A78, X1 = 0x410FD034, 0x410FD050, 0x412FD050, 0x411FD411, 0x411FD440


def write_files(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def pose(root, cores, emulated_cpu):
    """Fills `root`, and returns the environment in which a worker sees these cores."""
    entries = [f"processor\t: {at}\nCPU part\t: {midr >> 4 & 0xFFF:#x}\n" for at, midr in enumerate(cores)]
    texts = {"proc/cpuinfo": "\n".join(entries), "sys/devices/system/cpu/present": f"0-{len(cores) - 1}"}
    for at, midr in enumerate(cores):
        texts[f"sys/devices/system/cpu/cpu{at}/regs/identification/midr_el1"] = f"{midr:#018x}"
    write_files(root, texts)
    (root / "usr/lib").mkdir(parents=True)
    (root / "usr/lib" / build_config.TRIPLET).symlink_to(Path(launch.LIBRARY).with_name("runtime"))
    return {"ACL_PY_SYSROOT": str(root), "ACL_PY_CPU": emulated_cpu, "ACL_PY_TRANSPORT": "worker"}
