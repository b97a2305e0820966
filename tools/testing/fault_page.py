"""Prints docs/faults.md from the records."""

from __future__ import annotations

import re

from acl_py._faults.record import Fault, Symptom, Where
from acl_py._faults.registry import all_faults

HOW_TO_REWRITE = "python3 build_acl.py run -m tools.testing.fault_page > docs/faults.md"
_HEAD = f"""\
# ACL's faults

<!-- Generated from acl_py/_faults/records/ by: {HOW_TO_REWRITE} -->

Each row is something that ACL alone gets wrong, and what acl_py does about it. You meet these faults
only in [raw mode](raw.md) or in C++. `layer.explain()` names those that a layer's arguments touch, and
`acl-py faults ID` runs a reproducer on your own build.

- † marks a fault in which ACL refuses what acl_py documents. The others give wrong values, crash or hang.
- "Layers" are named without their prefix, and include the operators and kernels of the same job.
- "Seen in" lists the releases in which the reproducer has failed. The remedy also applies in
  [releases that have not been tried](raw.md#faults-and-other-releases).
"""
# A section's title, its page under docs/, and the first words of the names of its record files.
_SECTIONS = (
    (
        "Element-wise layers",
        "layers/elementwise",
        "activation arithmetic binary conversion filling logic unary",
    ),
    ("Matrix products", "layers/gemm", "blocked fully gemm"),
    ("Convolutions and Fourier transforms", "layers/convolution", "convolution fft"),
    ("Pooling and resizing", "layers/pooling", "pooling resize"),
    ("Softmax, reductions and normalization", "layers/reduction", "normalization reduction softmax"),
    ("Moving data", "layers/movement", "blocks indexing joining reshaping slicing"),
    ("Recurrent layers", "layers/recurrent", "recurrent"),
    ("Detection", "layers/detection", "box boxes proposals regions suppression"),
    ("Computer vision", "layers/vision", "vision"),
    ("OpenCL alone", "layers/opencl", "CL"),
    ("OpenGL ES", "gpu", "GC"),
)
_TITLES = {word: title for title, _, words in _SECTIONS for word in words.split()}


def _title_of(fault: Fault) -> str:
    backends = " ".join(fault.where.backends)
    return _TITLES.get(backends) or _TITLES[fault.topic.partition("_")[0]]


def _releases(where: Where) -> str:
    needs = " and ".join(need.text for need in where.needs)
    return (
        ", ".join(where.seen)
        + f", with {needs}" * bool(needs)
        + f"; gone in {where.fixed}" * bool(where.fixed)
    )


def _row(fault: Fault) -> str:
    remedy = fault.remedy.text
    cells = (
        f"`{fault.id}`" + " †" * (fault.symptom is Symptom.REFUSED),
        fault.summary,
        remedy[0].upper() + remedy[1:] if re.match(r"[a-z]+\b", remedy) else remedy,
        f"{', '.join(fault.where.backends)}: {', '.join(fault.where.names)}",
        _releases(fault.where),
    )
    return "| " + " | ".join(re.sub(r"([|*<])", r"\\\1", cell) for cell in cells) + " |"


def page() -> str:
    contents, body = ["| Section | Faults | The layers |", "|---|---|---|"], []
    for title, document, _ in _SECTIONS:
        rows = [_row(fault) for fault in all_faults() if _title_of(fault) == title]
        anchor = title.lower().replace(",", "").replace(" ", "-")
        contents.append(f"| [{title}](#{anchor}) | {len(rows)} | [{document}.md]({document}.md) |")
        body += [
            "",
            f"## {title}",
            "",
            "| Id | ACL alone | acl_py | Layers | Seen in |",
            "|---" * 5 + "|",
            *rows,
        ]
    return "\n".join([_HEAD, *contents, *body, ""])


if __name__ == "__main__":
    print(page(), end="")
