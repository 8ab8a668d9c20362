"""`inspect --graph`: the dependencies as a Mermaid flowchart."""

import re

from wheelsmith.cli.inspection import LABELS
from wheelsmith.cli.terminal import Terminal, printable
from wheelsmith.results import Inspection

_FILLS = {"driver": "#e9d5ff", "another-wheel": "#bfdbfe", "missing": "#fecaca", "system": "#e5e7eb"}


def _label(text: str) -> str:
    """Escape a text: anything that Mermaid or HTML could take for syntax becomes an entity."""
    return re.sub(r"[^A-Za-z0-9 ._/+-]", lambda found: f"#{ord(found[0])};", printable(text))


def draw(out: Terminal, result: Inspection, verbose: bool) -> None:
    out.line("flowchart LR")
    nodes: dict[tuple[str, str], str] = {}
    for binary in result.binaries:
        nodes["", binary.member] = node = f"n{len(nodes)}"
        out.line(f'  {node}["{_label(binary.member)}"]')
    for binary in result.binaries:
        for need in binary.dependencies:
            if need.supplier == "system" and not verbose:
                continue
            key = ("", need.target) if need.target else (need.supplier, need.name)
            if key not in nodes:
                nodes[key] = node = f"n{len(nodes)}"
                out.line(f'  {node}(["{_label(need.name)}<br>{_label(LABELS[need.supplier])}"])')
                if fill := _FILLS.get(need.supplier):
                    out.line(f"  style {node} fill:{fill},color:#000")
            arrow = "-->" if need.relation == "needed" else f"-. {need.relation} .->"
            out.line(f"  {nodes['', binary.member]} {arrow} {nodes[key]}")
