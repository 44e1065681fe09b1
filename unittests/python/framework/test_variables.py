"""Python's operators on Variables, against the same expressions on NumPy's arrays."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import paddle_lite_ops as plo
from samples import noise


def evaluate(function, *arrays, known=False):
    main = plo.Program()
    with plo.program_guard(main):
        given = [
            plo.data(f"x{i}", a.shape if known else [None] * a.ndim, a.dtype)
            for i, a in enumerate(arrays)
        ]
    return plo.Executor().run(main, dict(zip(given, arrays, strict=True)), [function(*given)])[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: 1 - (2 * x * x + 1) / (x + y) - 0.5,
        lambda x, y: -x / 3 + 3 / y - (y - x),
        lambda x, y: x**2 + 2**x + x**y + np.float32(2) * y,
        lambda x, y: x @ x[:3] @ y[:, None],
        lambda x, y: (x < y).astype("float64") + (x >= 1.5).astype("float64") * 2,
        lambda x, y: 1.5 < x,  # noqa: SIM300
        lambda x, y: x <= y,
        lambda x, y: 7 - (x * 10).astype("int32") * 2,
        lambda x, y: x[(y > 1.5).astype("int64")],
    ],
)
def test_arithmetic(function):
    x, y = 1 + abs(noise(4, 3, dtype="d")), 1 + abs(noise(3, dtype="d"))
    np.testing.assert_allclose(evaluate(function, x, y), function(x, y), 1e-14, strict=True)


S = np.s_


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        0,
        -1,
        S[1:],
        S[::-2],
        S[:],
        S[..., 2],
        S[-1, ..., -2],
        S[:, None, 1, None, 5:0:-3],
        S[1, 2, 3],
        (),
        S[9:, -99:99],
        S[None, ..., None],
    ],
    ids=str,
)
def test_indexing(key, known):
    x = noise(3, 4, 7)
    np.testing.assert_array_equal(evaluate(lambda x: x[key], x, known=known), x[key], strict=True)
    expected = np.zeros_like(x)
    expected[key] = 1
    assert (evaluate(lambda x: plo.gradients(x[key], x)[0], x, known=known) == expected).all()


def test_a_number_is_not_rounded_to_16_bits_first():
    x = np.float16([1024, 3])
    assert evaluate(lambda x: x * 1e-8 * 1e5 / 1e-3, x[:1]) == pytest.approx(1024, rel=0.01)


def test_an_op_takes_a_number_in_a_program():
    x = noise(5, dtype="d")
    assert (evaluate(lambda x: plo.ops.where(x > 0, 0.1, x), x) == np.where(x > 0, 0.1, x)).all()


def test_what_is_refused_leaves_the_program_as_it_was():
    main = plo.Program()
    with plo.program_guard(main):
        x, counts = plo.data("x", [None, 3]), plo.data("counts", [2], "uint8")
    above, before = x > 0, str(main)
    for call, error, message in (
        (lambda: bool(above), TypeError, "choose with ops.where"),
        (lambda: list(x), TypeError, "not iterable"),
        (lambda: x + np.ones(3), TypeError, "must be a Variable"),
        (lambda: np.ones(3) * x, TypeError, "must be a Variable"),
        (lambda: x + counts, TypeError, "dtype"),
        (lambda: counts * 0.5, ValueError, "whole number within uint8"),
        (lambda: counts + 256, ValueError, "whole number within uint8"),
        (lambda: counts / 2, TypeError, "dtype"),
        (lambda: x[:, 3], IndexError, "outside axis 1"),
        (lambda: x[0, 0, 0], IndexError, "does not fit"),
        (lambda: x[[0, 1]], TypeError, "an index must hold integers"),
        (lambda: x[::0], ValueError, "strides must not hold 0"),
    ):
        with pytest.raises(error, match=message):
            call()
    assert str(main) == before
    assert x and x == main.var("x") and x != counts and {above: 1}[main.var(above.name)] == 1


def test_an_index_beyond_an_unknown_size_fails_in_the_run():
    with pytest.raises(ValueError, match="size 1 on axis 0"):
        evaluate(lambda x: x[3], noise(3))


def drawn():
    main, name = plo.Program(), 'a "<b>" \\N &lt; é'
    with plo.program_guard(main, plo.Program()):
        loss = plo.ops.mean(plo.layers.fc(plo.data(name, [None, 3]), 2, name="fc"))
        plo.optimizer.SGD(0.1).minimize(loss)
    return main, name


def test_the_graph_has_every_op_and_update():
    text = drawn()[0].to_dot()
    assert text.count("shape=box") == drawn()[0]._core.size()[0]
    assert text.count("style=dashed") == 2 and '"fc.weight\\nfloat32[3, 2]"' in text


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_name_stays_text_in_the_picture():
    main, name = drawn()
    texts = [each.text for each in ElementTree.fromstring(main._repr_svg_()).findall(".//{*}text")]
    assert {name, "matmul", "sgd", "float32[?, 3]"} <= set(texts)
