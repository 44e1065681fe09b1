"""Seeded damage to saved programs and to attributes: a result or an error, and never a crash."""

import copy
import faulthandler
import json
import math
import random

import numpy as np
import pytest
import safetensors.numpy

import networks
import paddle_lite_ops as plo
from op_cases import built_in_cases
from paddle_lite_ops._graph import _description, _file_format

REFUSALS = (ValueError, TypeError, NotImplementedError, MemoryError)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


INTEGERS = [0, 1, 2, 7, -1, -2, 2**31, -(2**31) - 1, 2**45, 2**62, 2**63 - 1, -(2**63), 10**30]
ODD_VALUES = [
    *INTEGERS,
    *([number] * count for number in INTEGERS for count in (1, 2, 3, 4)),
    *(None, True, False, 0.5, -0.0, 1e300, float("nan"), float("-inf")),
    *("", "x", "int8", "float64", "NHWC", "SAME", "\0", "\ud800", "{}%s{", "x" * 100_000),
    *(
        [],
        {},
        [None],
        ["image"],
        [[1]],
        [1.5],
        {"float": "x"},
        {"X": []},
        [1] * 10_000,
        nested(200),
    ),
]


@pytest.fixture(autouse=True)
def _fail_on_a_hang():
    faulthandler.dump_traceback_later(300, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


def places_in(value):
    """Every (container, key) within it."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def damage(description, chance):
    places = list(places_in(description))
    (container, key), (other, other_key) = chance.sample(places, 2)
    names = [(c, k) for c, k in places if isinstance(c, list) and isinstance(c[k], str)]
    way = chance.randrange(7)
    if way <= 2:
        container[key] = chance.choice(ODD_VALUES)
    elif way == 3:
        del container[key]
    elif way == 4:
        container[key] = copy.deepcopy(other[other_key])
    elif way == 5:  # Rewiring makes cycles, and second writers.
        (container, key), (other, other_key) = chance.sample(names, 2)
        container[key] = other[other_key]
    else:
        items = description[chance.choice(["ops", "variables"])]
        items.insert(chance.randrange(len(items)), items[chance.randrange(len(items))])


def file_of(program_text, values):
    """With a sound checksum, so that the damage reaches the program's own checks."""
    metadata = {"format": "paddle_lite_ops", "version": "1", "program": program_text}
    metadata["sha256"] = _file_format._checksum(program_text, values)
    return safetensors.numpy.save(values, metadata)


@pytest.fixture(scope="module")
def trained():
    main, startup = networks.classifier(plo.optimizer.Adam(0.01))
    values = dict(networks.started(plo.CPUPlace(), startup))
    return json.dumps(_description.describe(main)), values


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_program_is_refused_or_runs(trained, tmp_path, seed):
    (text, values), chance, path, refused = trained, random.Random(seed), tmp_path / "model", 0
    for _ in range(400):
        description, scope = json.loads(text), plo.Scope()
        damage(description, chance)
        path.write_bytes(file_of(json.dumps(description), values))
        try:
            program = plo.load(path, scope)
        except ValueError as error:
            assert str(error).startswith("load: cannot open") and len(str(error)) < 2000
            assert not scope
            refused += 1
            continue
        try:
            assert str(program)
            networks.train(plo.CPUPlace(), program, scope, [0])
            program.clone(for_test=True)
        except REFUSALS:
            refused += 1
    assert 200 < refused < 400


def test_a_program_nested_without_end_is_refused(trained, tmp_path):
    text, values = trained
    for depth in (900, 5000, 1_000_000):
        deep = text.replace('"groups": 4', f'"groups": {"[" * depth}{"]" * depth}')
        assert deep != text
        (tmp_path / "model").write_bytes(file_of(deep, values))
        with pytest.raises(ValueError, match="load: cannot open"):
            plo.load(tmp_path / "model", plo.Scope())


def test_attributes_that_never_end_are_refused():
    holds_itself = np.empty((), object)
    holds_itself[()] = holds_itself
    for value in (
        holds_itself,
        range(2**40),
        range(2**80),
        np.broadcast_to(1, [2**40]),
        nested(900),
    ):
        with pytest.raises(TypeError, match="pool2d: ksize must be"):
            plo.ops.pool2d(np.ones((1, 1, 4, 4)), ksize=value)
    with pytest.raises(ValueError, match="pool2d: ksize must fit 64 bits"):
        plo.ops.pool2d(np.ones((1, 1, 4, 4)), ksize=[2, 2**64])


def run_if_small(type, place, inputs, attrs):
    """With the gradients. A result of a size that could be had would only take long."""
    program, feed = plo.Program(), {}

    def fed(value):
        if isinstance(value, list | tuple):
            return list(map(fed, value))
        variable = plo.data(f"input{len(feed)}", value.shape, value.dtype)
        feed[variable] = value
        return variable

    with plo.program_guard(program):
        outputs = getattr(plo.ops, type)(*fed(inputs), **attrs)
        first = outputs[0] if isinstance(outputs, tuple | list) else outputs
        if 10**6 < math.prod(first.shape) < 2**42:
            return
        executor = plo.Executor(place)
        executor.run(program, feed, first)
        floating = [variable for variable in feed if variable.dtype.kind == "f"]
        executor.run(program, feed, plo.gradients(first, floating[:1]))


def test_any_value_of_any_attribute_is_refused_or_runs(place):
    ran = refused = 0
    for type, inputs, attrs in built_in_cases():
        for attribute in plo.op_info(type).attrs:
            for value in ODD_VALUES:
                try:
                    run_if_small(type, place, inputs, attrs | {attribute.name: value})
                    ran += 1
                except REFUSALS as error:
                    assert len(str(error)) < 2000, (type, attribute.name)
                    refused += 1
    assert ran > 1000 and refused > 10_000
