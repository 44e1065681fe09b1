"""The ways to make a case's batch empty. No declaration says which inputs belong to the batch."""

import itertools
from collections.abc import Collection, Iterator

from ._case import Arrays, Case

Shapes = dict[str, tuple[int, ...]]

_MAX_INFERENCES = 512
_MAX_WAYS = 6


def cut_to(values: Arrays, shapes: Shapes) -> Arrays:
    return values | {name: values[name][tuple(map(slice, shape))] for name, shape in shapes.items()}


def _cuts(shape: tuple[int, ...], batch: int) -> list[tuple[int, ...]]:
    """What an input's shape may be when the batch is empty, the likeliest first."""
    axes = [axis for axis, size in enumerate(shape) if size == batch]
    emptied = [[0], *([axis] for axis in axes), axes or [0]]
    cuts = [tuple(0 if i in some else size for i, size in enumerate(shape)) for some in emptied]
    if shape[0] == batch + 1:  # The offsets at which the samples start and end.
        cuts.append((1, *shape[1:]))
    return list(dict.fromkeys(cuts))


def _candidates(shapes: Shapes) -> Iterator[Shapes]:
    """Each empties the first input. Those that change less come earlier."""
    (first, own), *rest = shapes.items()
    cuts = {name: _cuts(shape, own[0]) for name, shape in shapes.items()}
    alike = [name for name, shape in rest if shape[0] == own[0]]
    others = alike + [name for name, _ in rest if name not in alike]

    def subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
        counted = (itertools.combinations(names, count) for count in range(len(names)))
        return itertools.chain(itertools.islice(itertools.chain(*counted), 64), [tuple(names)])

    for names in itertools.chain(subsets(alike), subsets(others)):
        yield {name: cuts[name][0] for name in (first, *names)}
    cuts[first] = [cut for cut in cuts[first] if cut[0] == 0]
    for names in subsets(others):
        for chosen in itertools.product(*(cuts[name] for name in (first, *names))):
            yield dict(zip((first, *names), chosen, strict=True))


def _output_shapes(case: Case, shapes: Shapes) -> list[tuple[int, ...]]:
    program = case.build({name: value.shape for name, value in case.values.items()} | shapes)
    return [program.var(name).shape or () for name in itertools.chain(*case.outputs.values())]


def _least(case: Case, shapes: Shapes) -> Shapes:
    refusal = None
    for candidate in itertools.islice(_candidates(shapes), _MAX_INFERENCES):
        try:
            _output_shapes(case, candidate)
        except ValueError as error:
            refusal = refusal or error
        else:
            return candidate
    raise AssertionError(
        "an empty batch is refused; if it should be, or the first axis is no batch, pass "
        f"empty_batch=False. {refusal}"
    )


def ways_to_empty(case: Case, differentiable: Collection[str]) -> list[Shapes]:
    """The new shapes of some inputs. A correct op passes its checks in one of these ways at least.

    The first empties no more than shape inference demands. But inference need not know that a mask
    goes with the batch, or that boxes point into it, so the rest empty such inputs too. Weights
    stay: emptying them would hide a kernel that leaves their gradient unwritten.
    """
    shapes = {name: value.shape for name, value in case.values.items() if value.ndim}
    if not shapes or next(iter(shapes)) != next(iter(case.values)):
        return []
    least = _least(case, shapes)
    outputs = _output_shapes(case, least)
    # An input may go with the batch if it has the batch's length or an output's, or no gradient.
    batch = next(iter(shapes.values()))[0]
    lengths = {batch, *(shape[0] for shape in outputs if shape)}
    lengths.update(shape[0] for name, shape in shapes.items() if name not in differentiable)
    free = {
        name: _cuts(shape, batch)[0 if shape[0] in lengths else 1]
        for name, shape in shapes.items()
        if name not in least and (shape[0] in lengths or batch in shape)
    }
    groups = (itertools.combinations(free, count) for count in range(len(free), 0, -1))
    ways = [least]
    for names in itertools.islice(itertools.chain(*groups), _MAX_INFERENCES):
        way = least | {name: free[name] for name in names}
        try:
            made = _output_shapes(case, way)
        except ValueError:
            continue
        # What changes an output's other axes is a weight, whatever its length.
        if [shape[1:] for shape in made] == [shape[1:] for shape in outputs]:
            ways.append(way)
        if len(ways) == _MAX_WAYS:
            break
    return ways
