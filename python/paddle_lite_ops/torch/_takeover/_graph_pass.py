"""A pass over the graph that Inductor is given, for the nodes that accelerated modules made."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._memory import is_channels_last
from .._substitutes import NAMES, substitute
from . import _compiled, _dense
from ._compiled import Site, Step, argument
from ._wrapped import OWN

_NORMS = "batch_norm", "instance_norm", "group_norm"
_FOLLOWERS = "relu", "relu6", "leaky_relu", "silu", "gelu", "hardswish", "max_pool2d"
_NAMES = {OWN[name]: name for name in (*NAMES, *_NORMS, *_FOLLOWERS)} | {torch.relu: "relu"}


def accelerated(strict: bool) -> None:
    """Its node tells that the module that is running has been accelerated.

    It runs as the graph is made, on the thread whose settings Inductor then reads.
    """
    if not isinstance(config.pre_grad_custom_pass, _Pass):
        config.pre_grad_custom_pass = _Pass(config.pre_grad_custom_pass)


torch.compiler.allow_in_graph(accelerated)


def _step(node: Node) -> Step:
    """With the name "" for a node that is none of our business."""
    if node.op != "call_function":
        return "", (), {}
    if node.target is substitute:
        return node.args[0], tuple(node.args[2:]), dict(node.kwargs)
    name, args = _NAMES.get(node.target, ""), tuple(node.args)
    # As nn.ReLU6 calls it.
    if node.target is OWN["hardtanh"] and args[1:3] == (0, 6):
        name, args = "relu6", (args[0], *args[3:])
    return name, args, dict(node.kwargs)


def _example(node: Any) -> Any:
    """None where a size comes from data, as nothing can be asked of such a one."""
    value = node.meta.get("example_value") if isinstance(node, Node) else None
    return None if isinstance(value, Tensor) and free_unbacked_symbols(value) else value


def _only_convolved(
    node: Node, alike: Callable[[Tensor, Any], bool], through: tuple[str, ...]
) -> bool:
    """Whether the value ends as the images of convolutions whose result and groups are `alike`."""

    def is_harmless(user: Node) -> bool:
        name, args, _ = step = _step(user)
        joins = user.target is torch.cat and "out" not in user.kwargs
        if joins or (name in through and args[:1] == (node,)):
            return _only_convolved(user, alike, through)
        is_images = name.startswith("conv") and args[:1] == (node,) and node not in args[1:]
        result, groups = _example(user), argument(step, 6, "groups", 1)
        return is_images and isinstance(result, Tensor) and alike(result, groups)

    return bool(node.users) and all(map(is_harmless, node.users))


def _site(node: Node, first: Node, strict: bool, convolves: bool) -> tuple[bool, ...]:
    """`first` is the call that a chain begins with."""
    source = argument(_step(first), 0, "input")
    out, x = _example(node), _example(source)
    if not isinstance(out, Tensor) or not isinstance(x, Tensor):
        return strict, convolves, False, False, False
    moves = "max_pool2d", "max_pool3d", "interpolate"
    last = is_channels_last(out) or (
        is_channels_last(x) and _only_convolved(node, lambda y, _: is_channels_last(y), moves)
    )
    keeps_dtype = out.dtype == x.dtype or _only_convolved(node, lambda y, _: y.dtype == x.dtype, ())
    is_between = (
        is_channels_last(x)
        and _step(source)[0].startswith("conv")
        and _only_convolved(node, lambda y, groups: is_channels_last(y) and groups == 1, moves)
        # Inductor writes a piece straight into its concatenation.
        and any(user.target is not torch.cat for user in node.users)
    )
    return tuple(Site(strict, convolves, bool(last), keeps_dtype, bool(is_between)))


def _modules_of(node: Node) -> tuple[str, ...]:
    return tuple(node.meta.get("nn_module_stack") or ())


def _accelerated_nodes(graph: Graph) -> Iterator[tuple[Node, bool]]:
    """With their `strict`. It takes the nodes of `accelerated` out."""
    marks = {}
    for node in graph.find_nodes(op="call_function", target=accelerated):
        marks[_modules_of(node)] = node.args[0]
        graph.erase_node(node)
    for node in list(graph.nodes) if marks else ():
        path = _modules_of(node)
        found = (marks[path[:n]] for n in range(len(path), -1, -1) if path[:n] in marks)
        if (strict := next(found, None)) is not None:
            yield node, strict


def _chain_from(norm: Node) -> list[Node]:
    """Adjacent nodes, so nothing changes a tensor in between."""
    nodes = [norm]
    while list(nodes[-1].users) == [follower := nodes[-1].next]:
        name, args, _ = _step(follower)
        if name not in _FOLLOWERS or follower.all_input_nodes != [nodes[-1]] or not args:
            break
        nodes.append(follower)
    return nodes


def _is_served(step: Step) -> bool:
    name = step[0]
    if name.startswith("conv"):
        weight = _example(argument(step, 1, "weight"))
        return bool(argument(step, 6, "groups", 1) != 1) or _dense.suits(weight)
    if name == "pad":
        return bool(argument(step, 2, "mode", "constant") != "constant")
    return name != "" and (name not in _FOLLOWERS or name == "max_pool2d")


def take_over(graph: Graph) -> None:
    convolves = any(_step(node)[0] == "conv2d" for node in graph.nodes)
    changes, seen = [], set[Node]()
    for node, strict in _accelerated_nodes(graph):
        if node in seen or not _is_served(step := _step(node)):
            continue
        if any(_example(each) is None for each in (node, *node.all_input_nodes)):
            continue
        nodes = _chain_from(node) if step[0] in _NORMS else [node]
        changes.append((nodes, tuple(_site(each, node, strict, convolves) for each in nodes)))
        seen.update(nodes)
    for nodes, sites in changes:
        first, *later = map(_step, nodes)
        last: Any = nodes[-1]
        if first[0] in _NORMS:
            steps = first, *((name, args[1:], kwargs) for name, args, kwargs in later)
            last.target, last.args = _compiled.chain, (sites, steps)
        else:
            last.target, last.args = _compiled.call, (sites[0], first)
        last.kwargs = {}
        for node in reversed(nodes[:-1]):
            graph.erase_node(node)


class _Pass(CustomGraphPass):  # type: ignore[misc]
    """The passes that were there before it run first."""

    def __init__(self, earlier: Any) -> None:
        self._earlier = list(earlier) if isinstance(earlier, list | tuple) else [earlier]
        self._earlier = [each for each in self._earlier if each is not None]

    def __call__(self, graph: Graph) -> None:
        for each in self._earlier:
            each(graph)
        take_over(graph)

    def uuid(self) -> Any:
        """For Inductor's cache, which must not be used if an earlier pass has no identity."""
        earlier = [getattr(each, "uuid", lambda: None)() for each in self._earlier]
        return None if None in earlier else (_version(), *earlier)


@cache
def _version() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
