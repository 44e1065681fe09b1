"""A program as plain data, from which it can be built again. Clones and saved files use it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _core

if TYPE_CHECKING:
    from ._program import Program

Description = dict[str, Any]


def names_in(slots: dict[str, list[str]]) -> list[str]:
    return [name for names in slots.values() for name in names]


def _output_slots(ops: list[Description]) -> dict[tuple[str, str], dict[str, Any]]:
    return {
        (type, slot["name"]): slot
        for type in {op["type"] for op in ops}
        for slot in _core.describe_op(type)["outputs"]
    }


def describe(program: "Program") -> Description:
    core = program._core
    ops = core.describe_ops()
    slots = _output_slots(ops)
    # Their sizes are the kernels' business, and may change from release to release.
    private = {
        name
        for op in ops
        for slot, names in op["outputs"].items()
        if slots[op["type"], slot]["private"]
        for name in names
    }
    inputs, variables = set(core.data_ids()), []
    for number in range(core.size()[1]):
        name, dtype = core.name(number), core.dtype(number)
        kind = "persistent" if core.is_persistent(number) else "value"
        variables.append(
            {
                "name": name,
                "kind": "input"
                if number in inputs
                else ("parameter" if name in program._parameters else kind),
                "shape": None if name in private else core.shape(number, None),
                "dtype": None if name in private or dtype is None else dtype.name,
                "stop_gradient": core.stops_gradient(number),
                "gradient_of": core.gradient_of(number),
            }
            | ({"zeros_if_absent": True} if core.zeros_if_absent(number) else {})
        )
    return {
        "random_seed": program.random_seed,
        "role": core.role,
        "variables": variables,
        "ops": ops,
        "outputs": [variable.name for variable in program.outputs],
    }


def rebuild(description: Description, program: "Program") -> None:
    """Fills an empty program, checking everything as if it were written by hand."""
    core = program._core
    adders = {
        "input": core.add_data,
        "parameter": core.add_persistent,
        "persistent": core.add_persistent,
        "value": core.add_var,
    }
    for variable in description["variables"]:
        number = adders[variable["kind"]](variable["name"], variable["shape"], variable["dtype"])
        core.set_stop_gradient(number, variable["stop_gradient"])
        if variable.get("zeros_if_absent"):
            core.set_zeros_if_absent(number)
        if variable["kind"] == "parameter":
            program._parameters[variable["name"]] = None
    for index, op in enumerate(description["ops"]):
        inputs, outputs = (
            {slot: list(map(core.find, names)) for slot, names in op[side].items()}
            for side in ("inputs", "outputs")
        )
        core.append(op["type"], inputs, outputs, op["attrs"], "", op.get("source", ""))
        if op["for_training"]:
            core.mark_for_training(index)
    for variable in description["variables"]:
        for target in variable["gradient_of"]:
            core.note_target_gradient(core.find(target), core.find(variable["name"]))
    core.random_seed, core.role = description["random_seed"], description.get("role", "unstated")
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


def _only_updates(op: Description, variables: Mapping[str, Description], is_read: bool) -> bool:
    """Whether it is like an optimizer's step. `is_read` says that a forward op takes an output."""
    slots = _output_slots([op])
    results = [
        (bool(slots[op["type"], slot]["in_place_of"]), variables[name]["kind"])
        for slot, names in op["outputs"].items()
        if not slots[op["type"], slot]["intermediate"]
        for name in names
    ]
    if not results or not all(in_place for in_place, _ in results):
        return False
    # An optimizer's other state may be fed, and its new value then is an ordinary one.
    kinds = {kind for _, kind in results}
    return "parameter" in kinds or (kinds == {"persistent"} and not is_read)


def _has_test_mode(type: str) -> bool:
    return any(attr["name"] == "is_test" for attr in _core.describe_op(type)["attrs"])


def _in_test_mode(op: Description, variables: Mapping[str, Description]) -> Description:
    """With `is_test` set, and without the outputs that it then lacks, such as running statistics."""
    attrs, operands = op["attrs"] | {"is_test": True}, []
    for slot, names in op["inputs"].items():
        for name in names:
            shape = enumerate(variables[name]["shape"])
            sizes = [f"{name}[{axis}]" if size < 0 else size for axis, size in shape]
            operands.append((slot, sizes, variables[name]["dtype"], False))
    made = {slot for slot, *_ in _core.infer_op(op["type"], attrs, operands)}
    outputs = {slot: names for slot, names in op["outputs"].items() if slot in made}
    return op | {"attrs": attrs, "outputs": outputs}


def without_training(description: Description) -> Description:
    """Drops gradients, bare updates and what depends on them, and sets every `is_test`."""
    variables = {variable["name"]: variable for variable in description["variables"]}
    persistent = {
        name
        for name, variable in variables.items()
        if variable["kind"] in ("parameter", "persistent")
    }
    kept, lost, orphans = [], set[str](), set[str]()
    last_readers = {
        name: index
        for index, op in enumerate(description["ops"])
        if not op["for_training"]
        for name in names_in(op["inputs"])
    }
    for index, op in enumerate(description["ops"]):
        reads, writes = names_in(op["inputs"]), names_in(op["outputs"])
        is_forward = not op["for_training"] and lost.isdisjoint(reads)
        is_read = any(last_readers.get(name, -1) > index for name in writes)
        if is_forward and _has_test_mode(op["type"]):
            kept.append(_in_test_mode(op, variables))
            lost.update(set(writes) - set(names_in(kept[-1]["outputs"])) - persistent)
        elif is_forward and not _only_updates(op, variables, is_read):
            kept.append(op)
        else:
            lost.update(set(writes) - persistent)
            orphans.update(reads + writes)
    used = {name for op in kept for name in names_in(op["inputs"]) + names_in(op["outputs"])}
    dropped = (orphans | lost) - used
    return description | {
        "ops": kept,
        "variables": [
            variable | {"gradient_of": []}
            for variable in description["variables"]
            if variable["name"] not in dropped
        ],
        "outputs": [name for name in description["outputs"] if name not in dropped],
    }
