"""A Program as a torch.nn.Module."""

import json
from collections.abc import Callable, Container, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._graph import _description
from .._graph._program import Program, Variable, VariableLike, as_list
from .._runtime._executor import Executor
from .._runtime._scope import Scope, global_scope
from . import _graph
from ._graph import Node
from ._memory import DTYPES
from ._ops import _any_op
from ._random_steps import call_with_new_step
from ._shared_state import SharedState, SharingModule, to_torch

# An empty buffer with this suffix makes a random op's result follow `module.to()` and the like.
_LIKE = "@like"


@lru_cache(maxsize=256)
def _decode(text: str) -> dict[str, Any]:
    recipe: dict[str, Any] = json.loads(text)
    return recipe | {"nodes": [Node(*node) for node in recipe["nodes"]]}


def _check_shape(name: str, declared: Sequence[int], value: Any) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"the input {name!r} must be a tensor, got {type(value).__name__}")
    if value.ndim != len(declared) or any(
        size != -1 and size != given for size, given in zip(declared, value.shape, strict=True)
    ):
        raise ValueError(
            f"the input {name!r} must have the shape {list(declared)}, got {list(value.shape)}"
        )


def _draws(node: Node, drawn: Container[str]) -> bool:
    return any(name in drawn for *_, name in node.outputs)


def _evaluate_node(node: Node, values: dict[str, Any], draws: bool) -> None:
    likes = {name: values[name + _LIKE] for *_, name in node.outputs if name + _LIKE in values}
    device = next((like.device for like in likes.values()), None)
    call = partial(call_with_new_step, device=device) if draws else _any_op.call
    _graph.evaluate([node], values, call)
    for name, like in likes.items():
        values[name] = values[name].to(like.dtype)


def _evaluate(text: str, *tensors: Tensor) -> tuple[Tensor, ...]:
    """Runs a recipe on its inputs, followed by its state."""
    recipe = _decode(text)
    values = dict(zip([*recipe["inputs"], *recipe["state"]], tensors, strict=True))
    for name, shape in recipe["inputs"].items():
        _check_shape(name, shape, values[name])
    updated, stopped = {name: values[name] for name in recipe["updated"]}, set(recipe["stopped"])
    for name in stopped.intersection(values):
        values[name] = values[name].detach()
    for node in recipe["nodes"]:
        _evaluate_node(node, values, _draws(node, recipe.get("drawn", ())))
        for *_, name in node.outputs:
            if name in stopped or name in updated:
                values[name] = values[name].detach()
    with torch.no_grad():
        for name, tensor in updated.items():
            tensor.copy_(values[name])
    return tuple(values[name] for name in recipe["results"])


# torch.compile then runs it on fake tensors, and has no need to read its code.
torch.compiler.allow_in_graph(_evaluate)


def _constants(node: Node, seed: int) -> dict[str, Tensor]:
    """The outputs of an op without inputs. A startup program's random one depends on the seed."""
    program, outputs = Program(), dict[str, list[Variable]]()
    program.random_seed, program._core.role, block = seed, "startup", program.global_block()
    for slot, _, name in node.outputs:
        outputs.setdefault(slot, []).append(block.create_var(name))
    block.append_op(node.type, outputs=outputs, attrs=json.loads(node.attrs))
    names = [name for *_, name in node.outputs]
    results = Executor().run(program, fetch_list=names, return_numpy=False)
    return {name: to_torch(result._core) for name, result in zip(names, results, strict=True)}


def _forward_nodes(
    description: dict[str, Any], results: list[str], seeds: dict[int, dict[str, int]]
) -> dict[bool, list[Node]]:
    """For training and for evaluation. Neither has gradient ops or an optimizer's."""
    # An op's source goes with it into the test clone, so here that holds its number.
    ops = [op | {"source": str(index)} for index, op in enumerate(description["ops"])]
    for_test = _core.without_training(description | {"ops": ops})
    kept = {variable["name"] for variable in for_test["variables"]}
    for name in results:
        if name not in kept:
            raise ValueError(
                f"ProgramModule: a fetch must come from the forward ops, got {name!r}; PyTorch "
                "makes the gradients and the updates"
            )
    state = [
        variable["name"]
        for variable in description["variables"]
        if variable["kind"] in ("parameter", "persistent")
    ]

    def node_of(op: dict[str, Any]) -> Node:
        return _graph.node_of(op | {"attrs": op["attrs"] | seeds.get(int(op["source"]), {})})

    modes = {True: [ops[int(op["source"])] for op in for_test["ops"]], False: for_test["ops"]}
    return {
        training: _graph.prune(list(map(node_of, listed)), results, state)
        for training, listed in modes.items()
    }


class ProgramModule(SharingModule):
    """The forward ops of a Program, for PyTorch to differentiate, train and distribute.

    Call it with the inputs that the fetches need, in the order of `program.inputs` or by name. It
    returns the fetch, or a tuple of several. The program's parameters and other persistable
    variables are its parameters and buffers, under their own names, and share memory with the
    scope. After `eval()` it runs as `program.clone(for_test=True)` does.

    Args:
        program: It is read now; later changes do not reach the module.
        fetch_list: What a call returns; by default, the program's `outputs`.
        scope: It must hold the persistable values; by default, the global scope.
    """

    def __init__(
        self,
        program: Program,
        fetch_list: Sequence[VariableLike] | VariableLike | None = None,
        scope: Scope | None = None,
    ) -> None:
        super().__init__()
        scope = global_scope() if scope is None else scope
        for label, given, kind in (("program", program, Program), ("scope", scope, Scope)):
            if not isinstance(given, kind):
                raise TypeError(
                    f"ProgramModule: {label} must be a {kind.__name__}, got {type(given).__name__}"
                )
        fetches = program.outputs if fetch_list is None else as_list(fetch_list)
        if not fetches:
            raise ValueError("ProgramModule: give a fetch_list, or set the program's outputs")
        results = [
            Variable(program, program._number(fetch, "ProgramModule: a fetch")).name
            for fetch in fetches
        ]
        description, seeds = _description.describe(program), program._core.seeds()
        nodes = _forward_nodes(description, results, seeds)
        drawn = [
            name for i in seeds for name in _description.names_in(description["ops"][i]["outputs"])
        ]
        writes = {name for node in nodes[True] for *_, name in node.outputs}
        used = {name for node in nodes[True] for _, name in node.inputs} | writes | set(results)
        variables = [variable for variable in description["variables"] if variable["name"] in used]
        persistent = [v for v in variables if v["kind"] in ("parameter", "persistent")]
        inputs = {
            v["name"]: v["shape"]
            for v in variables
            if v not in persistent and v["name"] not in writes
        }
        self._input_names, self._result_names = list(inputs), results
        self._shared = SharedState(scope)
        self._paths: dict[str, list[str]] = {}
        self._recipes = dict[bool, str]()

        for variable in persistent:
            value = self._shared.take(variable, may_be_absent=variable["name"] in writes)
            if variable["kind"] == "parameter":
                value = nn.Parameter(value, requires_grad=not variable["stop_gradient"])
            self._add(variable["name"], value, saved=True)
        device = next((tensor.device for tensor in self._state()), "cpu")
        dtypes = {variable["name"]: variable["dtype"] for variable in variables}
        for node in nodes[True]:
            slots = [slot for slot, _ in node.inputs]
            is_noise = slots == ["Step"] or (not slots and _draws(node, drawn))
            for *_, name in node.outputs if is_noise else ():
                like = torch.empty(0, dtype=DTYPES[dtypes[name]], device=device)
                self._add(name + _LIKE, like, saved=False)
        for node in nodes[True]:
            if node.inputs or _draws(node, drawn):
                continue
            for name, value in _constants(node, program.random_seed).items():
                if name in self._paths:
                    self._find(name).detach().copy_(value)
                else:
                    self._add(name, value.to(device), saved=False)
        for training, listed in nodes.items():
            listed = [node for node in listed if node.inputs or _draws(node, drawn)]
            written = (name for node in listed for *_, name in node.outputs)
            recipe = {
                "inputs": inputs,
                "state": list(self._paths),
                "nodes": listed,
                "drawn": drawn,
                "updated": sorted(set(written).intersection(self._paths)),
                "stopped": [
                    v["name"] for v in variables if v["stop_gradient"] and v["kind"] != "parameter"
                ],
                "results": results,
            }
            self._recipes[training] = json.dumps(recipe)
        self._shared.lend(self._find)
        self.register_load_state_dict_post_hook(_lend_again)

    def _add(self, name: str, tensor: Tensor, saved: bool) -> None:
        """Registers "a.b" as b of a submodule a. A part that a module cannot have gets a suffix."""
        owner, path = self, []
        *folders, leaf = name.split(".")
        for folder in folders:
            while not folder or (hasattr(owner, folder) and folder not in owner._modules):
                folder += "_"
            if folder not in owner._modules:
                owner.add_module(folder, SharingModule())
            owner = owner._modules[folder]
            path.append(folder)
        while not leaf or hasattr(owner, leaf):
            leaf += "_"
        if isinstance(tensor, nn.Parameter):
            owner.register_parameter(leaf, tensor)
        else:
            owner.register_buffer(leaf, tensor, persistent=saved)
        owner.note_shared(leaf, self._shared, name)
        self._paths[name] = [*path, leaf]

    def _find(self, name: str) -> Tensor:
        found = self
        for part in self._paths[name]:
            found = getattr(found, part)
        return found

    def _state(self) -> list[Tensor]:
        return [self._find(name) for name in self._paths]

    def forward(self, /, *args: Tensor, **kwargs: Tensor) -> Any:
        names = self._input_names
        if len(args) > len(names) or sorted(kwargs) != sorted(names[len(args) :]):
            raise TypeError(
                f"ProgramModule: takes the inputs {names}, got {len(args)} by position and "
                f"{list(kwargs)} by name"
            )
        if not torch.compiler.is_compiling():
            self._shared.refresh()
        for holder in self.modules():
            if (
                holder is not self
                and isinstance(holder, SharingModule)
                and holder._forward_pre_hooks
            ):
                holder()
        inputs = [*args, *(kwargs[name] for name in names[len(args) :])]
        results = _evaluate(self._recipes[self.training], *inputs, *self._state())
        return results[0] if len(results) == 1 else results

    def extra_repr(self) -> str:
        return f"{', '.join(self._input_names)} -> {', '.join(self._result_names)}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self._shared.refresh()
        super()._apply(fn, recurse)
        self._shared.lend(self._find)
        return self

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._shared.refresh()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._shared.refresh()
        super()._load_from_state_dict(*args, **kwargs)


def _lend_again(module: ProgramModule, _keys: object) -> None:
    """Loading with `assign=True` replaces the tensors."""
    module._shared.lend(module._find)
