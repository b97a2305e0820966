"""From an ACL to build/<key>/: generate, compile, link and bundle, each only when its inputs have changed."""

import os
import shutil
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path

from tools import cache
from tools.compile import private_copy, runtime
from tools.compile.toolchain import SHIM, Toolchain
from tools.shell import CHECKOUT, BuildError, capture, say, stage
from tools.sources import elf
from tools.sources.acl import Acl

OUTPUTS = ("_generated", "_native")
LIBRARY = "libacl_py.so"
WORKER = "acl_worker"


def build(acl: Acl, builds: Path = CHECKOUT / "build") -> Path:
    """The folder that holds _generated/ and _native/ for `acl`."""
    output = builds / acl.key
    inputs = cache.digest(_own_sources_digest(), acl.fingerprint, capture(acl.compiler, "--version"))
    with cache.locked(output):
        stamp = output / "inputs"
        if not stamp.exists() or stamp.read_text() != inputs:
            with stage(f"Building {acl.key} from {acl.library}"), cache.replacing(output) as partial:
                _assemble(Toolchain(acl, acl.backends), partial)
                (partial / stamp.name).write_text(inputs)
            cache.prune("generated", "objects")
    return output


def make_current(output: Path) -> None:
    """Points the checkout's package at a build, for editors, mypy and .venv/bin/python."""
    for name in OUTPUTS:
        link = CHECKOUT / "acl_py" / name
        if link.resolve() != (output / name).resolve():
            fresh = output.parent / f"link-{os.getpid()}"
            fresh.symlink_to(os.path.relpath(output / name, link.parent))
            fresh.replace(link)


def check_compiles(acl: Acl, backends: Sequence[str]) -> str:
    """Generates and compiles bindings for back ends that `acl` may have only headers for.

    Returns their manifest, or raises BuildError with the compiler's text.
    """
    toolchain = Toolchain(acl, tuple(backends))
    generated, sources = _generate(toolchain, symbols=None)
    toolchain.check_syntax(sources)
    return (generated / "manifest.txt").read_text(encoding="utf-8")


def system_needs(native: Path) -> list[elf.Need]:
    """What a system's C and C++ libraries must have, for the binaries in `native` to load."""
    # The loader comes with its libc, and dlvsym cannot look into it.
    return [need for need in elf.newest_needs(_binaries(native)) if not need.library.startswith("ld-linux")]


def _binaries(native: Path) -> list[Path]:
    return sorted(path for path in native.iterdir() if path.is_file())


def _own_sources_digest() -> str:
    shim = [path for path in SHIM.rglob("[!.]*") if path.is_file()]
    return cache.content_digest([*shim, *(CHECKOUT / "tools").rglob("[!.]*.py")])


def _assemble(toolchain: Toolchain, output: Path) -> None:
    generated, sources = _generate(toolchain, toolchain.acl.symbols)
    shutil.copytree(generated, output / "_generated")
    say(f"Compiling {len(sources) + 1} files, less those that are cached")
    objects = toolchain.compile([*sources, SHIM / "worker.cpp"])

    native = output / "_native"
    (native / "licenses").mkdir(parents=True)
    for name, text in toolchain.acl.licence_texts().items():
        (native / "licenses" / f"arm_compute-{name}.txt").write_bytes(text)
    libraries = private_copy.make(toolchain.acl.libraries, native)

    exports = output / "exports.map"
    exports.write_text("{ global: acl_*; local: *; };\n")
    flags = ["-shared", f"-Wl,-soname,{LIBRARY}", "-Xlinker", f"--version-script={exports}"]
    toolchain.link(native / LIBRARY, [objects[source] for source in sources], libraries, *flags)
    toolchain.link(native / WORKER, [objects[SHIM / "worker.cpp"]], [LIBRARY])

    needs = system_needs(native)
    runtime.bundle(toolchain, _binaries(native), needs, native)
    alignment = min(map(elf.alignment, [*_binaries(native), *_binaries(native / "runtime")]))
    configuration = _configuration(toolchain.acl, needs, alignment)
    (output / "_generated/build_config.py").write_text(configuration, encoding="utf-8")


def _generate(toolchain: Toolchain, symbols: AbstractSet[str] | None) -> tuple[Path, list[Path]]:
    """The generated Python package and the library's C++ sources."""

    def fill(folder: Path) -> None:
        # Imported late: it needs libclang, and this module is loaded before .venv exists.
        from tools.bindgen.generate import generate
        from tools.bindgen.headers import HeaderError

        for name in ("python", "cpp"):
            (folder / name).mkdir()
        with stage("Generating the bindings from ACL's headers"):
            try:
                generated = generate(
                    include_dirs=toolchain.acl.include_dirs,
                    clang_args=toolchain.clang_args(),
                    symbols=symbols,
                    backends=toolchain.backends,
                    python_dir=folder / "python",
                    cpp_dir=folder / "cpp",
                )
            except HeaderError as error:
                raise BuildError(str(error)) from None
        # Relative, as other checkouts use this entry too.
        names = [s.relative_to(folder if s.is_relative_to(folder) else CHECKOUT) for s in generated.sources]
        (folder / "sources.txt").write_text("\n".join(map(str, names)))

    key = cache.digest(_own_sources_digest(), toolchain.identity, toolchain.backends, symbols is None)
    folder = cache.entry(f"generated/{key}", fill)
    names = (folder / "sources.txt").read_text().splitlines()
    return folder / "python", [(folder if name.startswith("cpp/") else CHECKOUT) / name for name in names]


def _configuration(acl: Acl, needs: Sequence[elf.Need], alignment: int) -> str:
    machine = acl.machine
    return f'''"""The ACL that this package was built for. Generated."""

VERSION: str = {acl.version!r}
OPTIONS: dict[str, str] = {acl.options!r}
BACKENDS: tuple[str, ...] = {acl.backends!r}
MACHINE: str = {machine.name!r}
TRIPLET: str = {machine.triplet!r}
LOADER: str = {machine.loader!r}
EMULATORS: tuple[str, ...] = {machine.emulators!r}
EMULATED_CPU: str = {machine.emulated_cpu!r}
ALIGNMENT: int = {alignment}  # the largest page size that all the binaries allow for
# (library, symbol version, a symbol of that version)
SYSTEM_NEEDS: tuple[tuple[str, str, str], ...] = {tuple(map(tuple, needs))!r}
'''
