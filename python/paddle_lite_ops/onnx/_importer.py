"""From a model's graph to a program, through the table of builders."""

import inspect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from .._graph import _description
from .._graph._passes import run_passes
from .._graph._passes.graph import Graph
from .._graph._program import Program, Variable, sizes_of
from .._runtime._scope import Scope
from . import _ops  # noqa: F401
from ._builder import BUILDERS, Array, Builder, Value
from ._model import Model, is_supported
from ._nodes import STANDARD_DOMAINS, Node
from ._sizes import NeedsInputs, dtype_in, settled

# The builders follow the specification up to here.
NEWEST_OPSET = 29
_STATISTICS = ("Mean", "Variance")
# Exporters write these outside the opsets whose schemas have them, and ONNX Runtime's optimizer too.
_TAKEN_IN_ANY_OPSET = {
    "GroupNormalization": (21, NEWEST_OPSET),
    "LayerNormalization": (17, NEWEST_OPSET),
    "Scatter": (9, 10),
    "ThresholdedRelu": (10, NEWEST_OPSET),
    "Upsample": (1, 9),
}
_EXPERIMENTAL = (
    *("Affine", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus", "ScaledTanh"),
    "SimplifiedLayerNormalization",
)


class _Importer:
    def __init__(self, model: Model, measures_inputs: bool) -> None:
        self.model = model
        self.builder = Builder(model.names, measures_inputs)
        self.read = {*model.outputs, *(name for node in model.nodes for name in node.reads)} - {""}
        # None stands for what depends on something unsupported.
        self.values: dict[str, Value | None] = {}
        self.of_data: set[str] = set()  # The variables that depend on more than sizes.
        self.sources: list[str] = []
        self.unsupported: dict[str, list[str]] = {}
        self.needs: set[str] | None = set()  # None once knowing the inputs would not be enough.

    def refuse(self, what: str, where: str, error: Exception | None = None) -> None:
        self.unsupported.setdefault(what, []).append(where)
        waits = isinstance(error, NeedsInputs) and self.needs is not None
        self.needs = {*(self.needs or ()), *getattr(error, "values", ())} if waits else None

    def define(self, name: str, value: Value | None) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(f"a value's name must be text, got {name!r}")
        if name in self.values:
            raise ValueError(f"{name!r} is defined twice")
        self.values[name] = value
        if isinstance(value, np.ndarray):
            self.builder.name_constant(value, name)

    def look_up(self, name: str) -> Value | None:
        if name not in self.values:
            raise ValueError(f"{name!r} is used before anything defines it")
        return self.values[name]

    def add_inputs(
        self, shapes: Mapping[str, Sequence[int | None]], constants: Mapping[str, Array]
    ) -> None:
        for name in shapes.keys() - self.model.inputs.keys():
            raise ValueError(f"it has no input {name!r}, only {', '.join(self.model.inputs)}")
        for name, array in constants.items():
            self.define(name, array)
        for name, tensor in self.model.initializers.items():
            if name in self.read and name not in constants:
                self.define(name, self.model.array(tensor))
        for name, declared in self.model.inputs.items():
            if name in constants:
                continue
            self.define(name, None)
            shape = declared.shape
            if name in shapes:
                shape = _narrowed(name, shape, sizes_of(shapes[name], "input_shapes"))
            if declared.dtype is None or not is_supported(declared.dtype):
                self.refuse(f"an input of {declared.dtype or 'no tensor type'}", repr(name))
            elif shape is None:
                what = "an input of unknown rank (input_shapes can fix it)"
                self.refuse(what, repr(name), NeedsInputs(what))
            else:
                program = self.builder.program
                number = program._core.add_data(name, shape, declared.dtype)
                self.values[name] = Variable(program, number)
                self.of_data.add(name)

    def add_node(self, node: Node) -> None:
        try:
            results = self.build(node)
            for name, result in itertools.zip_longest(node.outputs, results[: len(node.outputs)]):
                if name:
                    self.define(name, result)
                if isinstance(result, Variable) and not self.of_data.isdisjoint(node.inputs):
                    self.of_data.add(name)
        except (ValueError, LookupError, ArithmeticError, onnx.checker.ValidationError) as error:
            reason = str(error).strip().split("\n")[0]
            raise ValueError(f"{node.op_type} at {node.where}: {reason}") from None
        self.note_source(f"{node.op_type} {node.where} of {self.model.label}")

    def note_source(self, source: str) -> None:
        self.sources += [source] * (self.builder.program._core.size()[0] - len(self.sources))

    def build(self, node: Node) -> Sequence[Value | None]:
        """Gives no results for a node that cannot be built."""
        function = self.find_builder(node)
        if function is None:
            return ()
        attrs = {
            attribute.name: self.attribute(attribute)
            for attribute in node.attributes
            if not _is_hint(attribute.name)
        }
        if _has_schema(node):
            self.check(node)
        else:
            _check_counts(node, function)
        inputs = [self.look_up(name) if name else None for name in node.inputs]
        if any(name and value is None for name, value in zip(node.inputs, inputs, strict=True)):
            return ()
        self.builder.opset, self.builder.stem = node.opset, next(filter(None, node.outputs))
        self.builder.wanted = [name in self.read for name in node.outputs]
        self.builder.named = [bool(name) for name in node.outputs]
        try:
            with np.errstate(all="ignore"):
                results = function(self.builder, *inputs, **attrs)
            results = results if isinstance(results, tuple) else (results,)
            if any(self.builder.wanted[len(results) :]):
                raise NotImplementedError(f"more than {len(results)} of its outputs")
        except (NotImplementedError, TypeError) as error:
            if not isinstance(error, NeedsInputs) and any(map(self.awaits_sizes, node.inputs)):
                error = NeedsInputs(f"{error}, on open sizes (input_shapes can fix them)")
            self.refuse(f"{node.op_type} with {error}", node.where, error)
            return ()
        return [_typed(one, node, inputs) for one in results]

    def awaits_sizes(self, name: str) -> bool:
        """Whether it is a variable that would be a constant if the inputs' shapes were known."""
        return isinstance(self.values.get(name), Variable) and name not in self.of_data

    def find_builder(self, node: Node) -> Any:
        is_standard = node.domain in STANDARD_DOMAINS
        name = node.op_type if is_standard else f"{node.domain}.{node.op_type}"
        if name not in BUILDERS or ("." in node.op_type and is_standard):
            return self.refuse(name, node.where)
        parameters = inspect.signature(BUILDERS[name]).parameters.values()
        taken = {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}
        unknown = [
            one.name for one in node.attributes if one.name not in taken and not _is_hint(one.name)
        ]
        for attribute in unknown:
            self.refuse(f"{name} with the attribute {attribute}", node.where)
        if node.opset > NEWEST_OPSET and _has_schema(node) and _changed_since(name, node.opset):
            return self.refuse(f"{name} of opset {node.opset}", node.where)
        return None if unknown else BUILDERS[name]

    def check(self, node: Node) -> None:
        """Against the op's schema, so that builders can rely on counts and types."""
        bare = onnx.NodeProto(op_type=node.op_type, input=node.inputs, output=node.outputs)
        for attribute in node.attributes:
            # A tensor has been checked by reading it, and may be external.
            if attribute.HasField("t"):
                empty = onnx.helper.make_tensor("", onnx.TensorProto.FLOAT, [0], [])
                bare.attribute.add(name=attribute.name, type=attribute.type, t=empty)
            else:
                bare.attribute.append(attribute)
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = self.model.ir_version, {"": _schema_opset(node)}
        onnx.checker.check_node(bare, context)
        if "" in node.inputs and _schema_of(node).inputs[-1].option.name == "Variadic":
            raise ValueError(f"none of its inputs may be absent, got {node.inputs}")

    def attribute(self, attribute: Any) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self.model.array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def name_results(self) -> dict[str, str]:
        """The model's names for the program's variables. An output is a variable of its own."""
        names = {name: name for name in self.model.inputs}
        for name in dict.fromkeys(self.model.outputs):
            value = self.look_up(name)
            if value is None or name in names:
                continue
            if not isinstance(value, Variable) or value.name in names:
                self.builder.stem = name
                try:
                    # A constant must leave its name to the output.
                    source = value.view() if isinstance(value, np.ndarray) else value
                    copy = {"out_dtype": self.builder.variable(source).dtype}
                    value = self.builder.append("cast", [[source]], copy)
                except (NotImplementedError, TypeError) as error:
                    self.refuse(f"an output with {error}", repr(name), error)
                    continue
            names[value.name] = name
        self.note_source(f"the outputs of {self.model.label}")
        for name in names.values():
            if name in self.builder.values:
                names = names | {name: f"{name}:value"}
        for name, value in self.values.items():
            if isinstance(value, Variable) and name not in self.model.outputs:
                names.setdefault(value.name, name)
        return names

    def raise_unsupported(self) -> None:
        if not self.unsupported:
            return
        listed = "; ".join(f"{what} at {', '.join(at)}" for what, at in self.unsupported.items())
        message = f"cannot load {self.model.label}: not supported: {listed}"
        if self.needs is None:
            raise NotImplementedError(message)
        raise NeedsInputs(message, frozenset(self.needs))


def _is_hint(attribute: str) -> bool:
    """Without a bearing on results: a tool's own note, or the old mark of inputs to overwrite."""
    return attribute == "consumed_inputs" or str(attribute).startswith("__")


def _has_schema(node: Node) -> bool:
    return node.domain in STANDARD_DOMAINS and node.op_type not in _EXPERIMENTAL


def _check_counts(node: Node, function: Any) -> None:
    parameters = inspect.signature(function).parameters.values()
    inputs = [one for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD][1:]
    least = sum(one.default is one.empty for one in inputs)
    takes_any = any(one.kind is one.VAR_POSITIONAL for one in parameters)
    if len(list(filter(None, node.inputs[:least]))) < least or (
        len(node.inputs) > len(inputs) and not takes_any
    ):
        raise ValueError(f"it must have from {least} to {len(inputs)} inputs, got {node.inputs}")


def _schema_opset(node: Node) -> int:
    first, last = _TAKEN_IN_ANY_OPSET.get(node.op_type, (1, node.opset))
    return max(min(node.opset, last), first)


def _schema_of(node: Node) -> Any:
    return onnx.defs.get_schema(node.op_type, _schema_opset(node))


def _typed(result: Any, node: Node, inputs: Sequence[Value | None]) -> Value | None:
    """A builder's result as a value. Sizes take the dtype that the op's schema gives them."""
    if isinstance(result, Variable | None):
        return result
    array = np.asarray(result)
    if array.dtype != object:
        return array
    if array.dtype.metadata or not _has_schema(node):
        return settled(array, dtype_in(array))
    schema = _schema_of(node)
    alike = [
        value
        for formal, value in zip(schema.inputs, inputs, strict=False)
        if value is not None and formal.type_str == schema.outputs[0].type_str
    ]
    return settled(array, dtype_in(alike[0] if alike else array))


def _changed_since(op_type: str, opset: int) -> bool:
    if opset > onnx.defs.onnx_opset_version():
        return True
    return bool(onnx.defs.get_schema(op_type, opset).since_version > NEWEST_OPSET)


def _narrowed(name: str, declared: list[int] | None, given: list[int]) -> list[int]:
    if declared is None:
        return given
    pairs = list(zip(declared, given, strict=False))
    if len(declared) != len(given) or any(min(pair) >= 0 and pair[0] != pair[1] for pair in pairs):
        raise ValueError(f"the input {name!r} has the shape {declared}, which {given} does not fit")
    return [max(pair) for pair in pairs]


def _mark_parameters(graph: Graph) -> list[_description.Description]:
    """The variables, with the floating-point weights as parameters."""
    fixed = {
        name for op in graph.ops for slot in _STATISTICS for name in op["inputs"].get(slot, ())
    }
    return [
        variable | {"kind": "parameter"}
        if name not in fixed
        and (value := graph.values.get(name)) is not None
        and value.dtype.kind not in "iub"
        and value.ndim > 0
        else variable
        for name, variable in graph.variables.items()
    ]


def _free_names(graph: Graph, scope: Scope) -> dict[str, str]:
    """For each value, a name under which the scope holds nothing, or the very same."""
    names, taken = {}, set(graph.variables)
    for name, value in graph.values.items():
        others = (f"{name}#{number}" for number in itertools.count(2))
        names[name] = next(
            candidate
            for candidate in itertools.chain([name], (one for one in others if one not in taken))
            if not scope._holds_another(candidate, value)
        )
        taken.add(names[name])
    return names


def _rebuilt(description: _description.Description) -> Program:
    program = Program()
    _description.rebuild(description, program)
    return program


def import_model(
    model: Model,
    scope: Scope,
    shapes: Mapping[str, Sequence[int | None]],
    constants: Mapping[str, Array],
    *,
    optimize: bool = True,
    measures_inputs: bool = False,
) -> Program:
    """`shapes` narrows the shapes of inputs, and `constants` takes the place of some.

    With `measures_inputs` the program reads the inputs that hold sizes at each run.
    """
    importer = _Importer(model, measures_inputs)
    with model.explaining():
        importer.add_inputs(shapes, constants)
        for node in model.nodes:
            importer.add_node(node)
        names = importer.name_results()
    importer.raise_unsupported()

    description = _description.renamed(_description.describe(importer.builder.program), names)
    for op, source in zip(description["ops"], importer.sources, strict=True):
        op["source"] = source
    description["outputs"] = model.outputs
    graph = Graph(_rebuilt(description), description)
    graph.values = {names.get(name, name): value for name, value in importer.builder.values.items()}
    del importer  # Frees each weight as soon as a pass has replaced it.
    if optimize:
        run_passes(graph)
        description = graph.describe()
    else:
        graph.prune()
        description = graph.describe() | {"variables": _mark_parameters(graph)}

    names = _free_names(graph, scope)
    program, staged = _rebuilt(_description.renamed(description, names)), Scope()
    while graph.values:
        name, value = graph.values.popitem()
        staged[names[name]] = value
    scope._take_all(staged)
    return program
