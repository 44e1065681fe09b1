"""A program as plain data, from which it can be built again. Clones and saved files use it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _core

if TYPE_CHECKING:
    from ._program import Program

Description = dict[str, Any]


def names_in(slots: dict[str, list[str]]) -> list[str]:
    return [name for names in slots.values() for name in names]


def describe(program: "Program") -> Description:
    outputs = [variable.name for variable in program.outputs]
    return _core.describe(program._core, set(program._parameters)) | {"outputs": outputs}


def rebuild(description: Description, program: "Program") -> None:
    """Fills an empty program, checking everything as if it were written by hand."""
    _core.build(description, program._core)
    program._parameters = dict.fromkeys(
        variable["name"] for variable in description["variables"] if variable["kind"] == "parameter"
    )
    program.outputs = description["outputs"]


def renamed(description: Description, names: Mapping[str, str]) -> Description:
    def new(old: list[str]) -> list[str]:
        return [names.get(name, name) for name in old]

    return description | {
        "variables": [
            variable
            | {"name": new([variable["name"]])[0], "gradient_of": new(variable["gradient_of"])}
            for variable in description["variables"]
        ],
        "ops": [
            op
            | {
                side: {slot: new(old) for slot, old in op[side].items()}
                for side in ("inputs", "outputs")
            }
            for op in description["ops"]
        ],
        "outputs": new(description["outputs"]),
    }
