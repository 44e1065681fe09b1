"""A program as a graph in Graphviz's language."""

import shutil
import subprocess
from typing import Any

from ._description import Description, names_in

_FILLS = {"input": "#d5e8d4", "parameter": "#ffe6cc", "persistent": "#fff2cc"}
# Laying out more would keep a notebook waiting.
_MOST_OPS_SHOWN = 400


def _quoted(*lines: str) -> str:
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def _type_of(variable: dict[str, Any]) -> str:
    if variable["shape"] is None:
        return ""
    sizes = ("?" if size < 0 else str(size) for size in variable["shape"])
    return f"{variable['dtype']}[{', '.join(sizes)}]"


def to_dot(description: Description) -> str:
    """Ops are boxes, grey if they serve training. Other values than these are only arrows."""
    variables = {variable["name"]: variable for variable in description["variables"]}
    lines = [
        "digraph {",
        "node [fontname=Helvetica, fontsize=11, style=filled]",
        "edge [fontname=Helvetica, fontsize=9]",
    ]
    sources: dict[str, str] = {}

    def add_variable(name: str) -> str:
        node, variable = f"v{len(lines)}", variables[name]
        fill = _FILLS.get(variable["kind"], "white")
        lines.append(f'{node} [label={_quoted(name, _type_of(variable))}, fillcolor="{fill}"]')
        return node

    read = {name for op in description["ops"] for name in names_in(op["inputs"])}
    for number, op in enumerate(description["ops"]):
        fill = "#eeeeee" if op["for_training"] else "#dae8fc"
        lines.append(f'op{number} [label={_quoted(op["type"])}, shape=box, fillcolor="{fill}"]')
        for name in dict.fromkeys(names_in(op["inputs"])):
            source = sources[name] = sources.get(name) or add_variable(name)
            label = _type_of(variables[name]) if source.startswith("op") else ""
            lines.append(f"{source} -> op{number} [label={_quoted(label)}]")
        for position, name in enumerate(names_in(op["outputs"])):
            if name in sources:
                lines.append(f"op{number} -> {sources[name]} [style=dashed, constraint=false]")
            elif name in description["outputs"] or (position == 0 and name not in read):
                sources[name] = add_variable(name)
                lines.append(f"op{number} -> {sources[name]}")
            else:
                sources[name] = f"op{number}"
    return "\n  ".join(lines) + "\n}\n"


def to_svg(description: Description) -> str | None:
    """None without Graphviz, or for a very large program."""
    if shutil.which("dot") is None or len(description["ops"]) > _MOST_OPS_SHOWN:
        return None
    options: dict[str, Any] = {"capture_output": True, "encoding": "utf-8", "check": True}
    return str(subprocess.run(["dot", "-Tsvg"], input=to_dot(description), **options).stdout)
