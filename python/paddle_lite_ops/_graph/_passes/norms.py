"""Joins a normalization with the residual, the activation and the max pooling after it."""

from collections import defaultdict
from typing import Any

from .._description import Description, names_in
from .graph import Graph, only

_NORMS = {"batch_norm": "batch", "instance_norm": "instance", "group_norm": "group"}
_UPDATES = "MeanOut", "VarianceOut"


def _activation(op: Description) -> dict[str, Any] | None:
    if op["type"] in ("relu", "leaky_relu"):
        return {"activation": op["type"], **op["attrs"]}
    if op["type"] == "hard_swish" or (op["type"] == "gelu" and not op["attrs"]["approximate"]):
        return {"activation": op["type"]}
    if op["type"] == "swish" and op["attrs"]["beta"] == 1:
        return {"activation": "silu"}
    if op["type"] == "clip" and (op["attrs"].get("min"), op["attrs"].get("max")) == (0, 6):
        return {"activation": "relu6"}
    return None


def _residual(graph: Graph, op: Description, name: str) -> str | None:
    terms: list[str] = op["inputs"].get("X", []) + op["inputs"].get("Y", [])
    if op["type"] not in ("elementwise_add", "sum") or len(terms) != 2:
        return None
    other = terms[terms[0] == name]
    return other if op["type"] == "sum" or graph.same_shape(name, other) else None


def _pooling(op: Description, data_layout: str) -> dict[str, Any] | None:
    attrs = op["attrs"]
    if op["type"] != "pool2d" or (attrs["data_format"] == "NHWC") != (data_layout == "NHWC"):
        return None
    usual: dict[str, Any] = {
        "pooling_type": "max",
        "nan_policy": "propagate",
        "padding_algorithm": "EXPLICIT",
    }
    usual |= dict.fromkeys(("keep_last_window", "global_pooling", "adaptive"), False)
    if any(attrs[name] != value for name, value in usual.items()):
        return None
    size, *others = (set(attrs[name]) for name in ("ksize", "paddings", "strides", "dilations"))
    if size not in ({2}, {3}) or others not in ([{0}, {2}, {1}], [{1}, {2}, {1}]):
        return None
    return {
        "pool_ksize": min(size),
        "pool_padding": min(others[0]),
        "ceil_mode": attrs["ceil_mode"],
    }


class _Chains:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._ops = graph, dict(enumerate(graph.ops))
        self._readers, self._writers = defaultdict[str, list[int]](list), defaultdict(list)
        for index, op in self._ops.items():
            for name in names_in(op["inputs"]):
                self._readers[name].append(index)
            for name in names_in(op["outputs"]):
                self._writers[name].append(index)

    def fused(self) -> list[Description]:
        for index, op in enumerate(self._graph.ops):
            if op["type"] in _NORMS:
                self._fuse(index, op)
        return [self._ops[index] for index in sorted(self._ops)]

    def _may_vanish(self, name: str) -> bool:
        variable = self._graph.variables[name]
        return variable["kind"] == "value" and name not in self._graph.outputs

    def _next(self, index: int, op: Description) -> int | None:
        """The only reader of the op's result, if the op may wait until then."""
        result = op["outputs"]["Y"][0]
        if len(self._readers[result]) != 1 or not self._may_vanish(result):
            return None
        (later,) = self._readers[result]
        updated = [name for slot in _UPDATES for name in op["outputs"].get(slot, ())]
        met = [at for name in names_in(op["inputs"]) for at in self._writers[name]]
        met += [at for name in updated for at in self._readers[name]]
        is_free = later in self._ops and not any(index < at <= later for at in met)
        return later if is_free and not self._graph.variables[result]["stop_gradient"] else None

    def _fuse(self, index: int, norm: Description) -> None:
        outputs = {slot: names for slot, names in norm["outputs"].items() if "Saved" not in slot}
        saved = [name for name in names_in(norm["outputs"]) if name not in names_in(outputs)]
        if any(self._readers[name] or not self._may_vanish(name) for name in saved):
            return
        attrs = norm["attrs"] | {"norm": _NORMS[norm["type"]]}
        op: Description = norm | {"type": "fused_norm", "attrs": attrs, "outputs": outputs}
        at = index
        while "pool_ksize" not in op["attrs"] and (later := self._next(at, op)) is not None:
            follower, result = self._ops[later], op["outputs"]["Y"][0]
            if "Residual" not in op["inputs"] and (
                pool := _pooling(follower, attrs["data_layout"])
            ):
                op = op | {"attrs": op["attrs"] | pool}
            elif "activation" in op["attrs"]:
                break
            elif (activation := _activation(follower)) is not None:
                op = op | {"attrs": op["attrs"] | activation}
            elif "Residual" not in op["inputs"] and (
                residual := _residual(self._graph, follower, result)
            ):
                op = op | {"inputs": op["inputs"] | {"Residual": [residual]}}
            else:
                break
            op["outputs"] = op["outputs"] | {"Y": follower["outputs"]["Out"]}
            saved += follower["outputs"].get("Offsets", ())
            del self._ops[at], self._graph.variables[result]
            self._ops[at := later] = op
        if at == index:
            return
        for name in saved:
            del self._graph.variables[name]
        for slot in ("Statistics", *("Winners", "Taps") * ("pool_ksize" in op["attrs"])):
            if slot not in op["outputs"]:
                op["outputs"][slot] = [self._graph.add_value(f"{only(op, 'X')}.{slot.lower()}")]


def fuse_norm_chains(graph: Graph) -> None:
    graph.ops = _Chains(graph).fused()
