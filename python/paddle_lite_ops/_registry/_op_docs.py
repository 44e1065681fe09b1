"""All that is written from a declaration: signature, docstring, type stub and reference page."""

import textwrap
from collections.abc import Iterable
from inspect import Parameter, Signature

from ._registry import AttrInfo, OpInfo, SlotInfo


def results_of(info: OpInfo) -> list[SlotInfo]:
    return [slot for slot in info.outputs if not slot.intermediate]


def result_class(info: OpInfo) -> str:
    return "".join(word.capitalize() for word in info.type.split("_")) + "Result"


def signature(info: OpInfo) -> Signature:
    parameters = []
    for index, slot in enumerate(info.inputs):
        optional = all(later.dispensable for later in info.inputs[index:])
        default = None if optional else Parameter.empty
        parameters.append(Parameter(slot.keyword, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    defaults = {
        attr.name: Parameter.empty if attr.required else attr.default for attr in info.attrs
    }
    for name, default in {**defaults, "name": None, "stream": None}.items():
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    return Signature(parameters)


def _slot_text(slot: SlotInfo, *, is_input: bool) -> str:
    notes = ["A list."] * slot.duplicable + ["Optional."] * (slot.dispensable and is_input)
    notes += ["It gets no gradient."] * slot.without_gradient
    return " ".join([slot.doc, *notes])


def _attr_text(attr: AttrInfo) -> str:
    rules = "; ".join(attr.rules)
    return f"{attr.doc} {rules[0].upper()}{rules[1:]}." if rules else attr.doc


def docstring(info: OpInfo) -> str:
    def section(title: str, entries: Iterable[tuple[str, str]]) -> str:
        lines = [
            textwrap.fill(f"{name}: {text}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for name, text in entries
        ]
        return "\n".join([f"{title}:", *lines])

    arguments = [(slot.keyword, _slot_text(slot, is_input=True)) for slot in info.inputs]
    arguments += [(attr.name, _attr_text(attr)) for attr in info.attrs]
    arguments += [
        ("name", "In a program, the name of the first result."),
        ("stream", "For arrays on a GPU, the CUDA stream."),
    ]
    results = [(slot.keyword, _slot_text(slot, is_input=False)) for slot in results_of(info)]
    paragraphs = [textwrap.fill(paragraph, 92) for paragraph in info.doc.split("\n\n")]
    return "\n\n".join([*paragraphs, section("Args", arguments), section("Returns", results)])


def _annotation(attr: AttrInfo) -> str:
    element = attr.type.removeprefix("list[").removesuffix("]")
    if element == "dtype":
        return "object"
    listed = f"{element} | Sequence[{element}]" if attr.type.startswith("list") else element
    return listed if attr.required or attr.default is not None else f"{listed} | None"


def _stub(info: OpInfo) -> str:
    annotations = {
        slot.keyword: f"Sequence[Any]{' | None' * slot.dispensable}" if slot.duplicable else "Any"
        for slot in info.inputs
    }
    annotations |= {attr.name: _annotation(attr) for attr in info.attrs}
    annotations |= {"name": "str | None", "stream": "object"}
    lines = []
    for parameter in signature(info).parameters.values():
        if parameter.kind is Parameter.KEYWORD_ONLY and "    *," not in lines:
            lines.append("    *,")
        default = "" if parameter.default is Parameter.empty else f" = {parameter.default!r}"
        lines.append(
            f"    {parameter.name}: {annotations[parameter.name]}{default},".replace("'", '"')
        )
    results, returned, header = results_of(info), "Any", []
    if len(results) > 1:
        returned = f"_{result_class(info)}"
        header = [
            "",
            f"class {returned}(NamedTuple):",
            *(f"    {slot.keyword}: Any" for slot in results),
            "",
        ]
    return "\n".join([*header, f"def {info.type}(", *lines, f") -> {returned}: ..."])


def stubs(infos: Iterable[OpInfo]) -> str:
    """The text of ops.pyi."""
    header = [
        "# Written from the registry by `./run docs`.",
        "",
        "from collections.abc import Callable, Sequence",
        "from typing import Any, NamedTuple",
        "",
        "def __getattr__(name: str) -> Callable[..., Any]: ...",
    ]
    return "\n".join([*header, *map(_stub, infos)]) + "\n"


def _reference_section(info: OpInfo, with_gradient_op: bool) -> str:
    rows = [(slot.name, "input", "", _slot_text(slot, is_input=True)) for slot in info.inputs]
    rows += [
        (slot.name, "output", "", _slot_text(slot, is_input=False)) for slot in results_of(info)
    ]
    rows += [
        (
            attr.name,
            attr.type,
            "required" if attr.required else f"`{attr.default!r}`",
            _attr_text(attr),
        )
        for attr in info.attrs
    ]
    table = ["| Name | Kind | Default | Meaning |", "|---|---|---|---|"]
    table += [
        "| `{}` | {} | {} | {} |".format(*(cell.replace("|", "\\|") for cell in row))
        for row in rows
    ]
    gradient = "composed of other ops" if info.has_gradient else "none"
    gradient = f"`{info.type}_grad`" if with_gradient_op else gradient
    return "\n\n".join([f"## {info.type}", info.doc, "\n".join(table), f"Gradient: {gradient}."])


def reference(infos: Iterable[OpInfo]) -> str:
    """The text of docs/ops.md."""
    by_type = {info.type: info for info in infos}
    introduction = (
        "# Op reference\n\n"
        "Written from the registry by `./run docs`. In `plo.ops`, slots are lower case, one value "
        "stands for every entry of a list, and strings match in any letter case. A `_grad` op has "
        "its forward op's attributes; `plo ops TYPE` shows its slots, and any op's kernels. "
        "[Pooling](pooling.md) and [convolution](convolution.md) give the rules in full."
    )
    sections = [
        _reference_section(info, f"{type}_grad" in by_type)
        for type, info in by_type.items()
        if not (type.endswith("_grad") and type.removesuffix("_grad") in by_type)
    ]
    return "\n\n".join([introduction, *sections]) + "\n"
