"""`tw.Optimizer`: trees, options, and every way that an array can lie in memory."""

import copy
import multiprocessing
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import Bounds

import talweg as tw

rng = np.random.default_rng(1)
RULE = tw.Momentum(0.1, 0.5)
LARGE = 300_001


def after_two_steps(x, g):
    """RULE's closed form: v is g, and then 1.5·g."""
    return np.asarray(x, float) - 0.25 * np.asarray(g, float)


def step_twice(x, g):
    optimizer = tw.Optimizer(x, RULE)
    optimizer.step(g)
    optimizer.step(g)
    return optimizer


def unaligned(a):
    shifted = np.ndarray(a.shape, a.dtype, bytearray(a.nbytes + 1), 1)
    shifted[...] = a
    return shifted


def every_second(a):
    spaced = np.repeat(a, 2, axis=-1)
    return spaced[..., ::2]


LAYOUTS = [
    np.copy,
    np.asfortranarray,
    unaligned,
    every_second,
    lambda a: a[::-1].copy()[::-1],
    lambda a: a.astype(a.dtype.newbyteorder()),
    lambda a: pickle.loads(pickle.dumps(a)),
    lambda a: a.copy().view(np.recarray),
]


@pytest.mark.parametrize("of_x", LAYOUTS)
@pytest.mark.parametrize("of_g", [*LAYOUTS, np.ndarray.tolist])
def test_any_layouts(of_x, of_g):
    start, gradient = rng.normal(size=(2, 3, 1, 5))
    x, g = of_x(start), of_g(gradient)
    step_twice(x, g)
    np.testing.assert_allclose(x, after_two_steps(start, gradient), rtol=1e-13)
    np.testing.assert_array_equal(g, gradient)


def test_elements_between_are_untouched():
    buffer = np.ones(9)
    step_twice(buffer[::2], np.full(5, 4))
    np.testing.assert_allclose(buffer, [0, 1] * 4 + [0], atol=1e-15)


def test_a_tree_of_mixed_types_with_empty_and_0d_arrays():
    params = {"a": [np.ones(3, "f"), np.ones((0, 2))], "b": {"c": (np.array(1.0),)}}
    grads = {"b": {"c": [8]}, "a": (np.full(3, 4.0), np.ones((0, 2)))}
    optimizer = step_twice(params, grads)
    assert params["a"][0] == pytest.approx(0, abs=1e-7)
    assert params["b"]["c"][0] == pytest.approx(-1)
    assert optimizer.state["v"]["b"]["c"][0] == 12
    assert optimizer.point() is params


def test_a_rebound_parameter_is_the_one_updated():
    params = [old := np.zeros(3)]
    optimizer = tw.Optimizer(params, tw.GD(1.0))
    optimizer.step([np.ones(3)])
    params[0] = np.zeros(3)
    optimizer.step([np.ones(3)])
    assert (old.tolist(), params[0].tolist()) == ([-1] * 3, [-1] * 3)


def test_gradients_that_are_the_parameters():
    x, y = np.array([1.0, 2.0]), np.array([10.0, 20.0])
    tw.Optimizer([x, y], tw.GD(1.0)).step([y, x[::-1]])
    assert (x.tolist(), y.tolist()) == ([-9, -18], [8, 19])
    tw.Optimizer([x, y], tw.GD(1.0)).step([y, x])
    assert (x.tolist(), y.tolist()) == ([-17, -37], [17, 37])


def test_a_large_array_listed_twice_takes_both_steps():
    x = np.zeros(LARGE)
    optimizer = tw.Optimizer([x, x], tw.GD(1.0))
    for _ in range(20):
        optimizer.step([np.ones(LARGE)] * 2)
    assert (x == -40).all()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones(4), r"gradient of params\[1\] must have its shape, \(3,\), got \(4,\)"),
        (1.0, "must have its shape"),
        (None, r"gradient of params\[1\] must be real numbers"),
        (np.ones(3, complex), "must be real numbers"),
        ([1, [2], 3], "must be real numbers"),
    ],
)
def test_a_bad_gradient_is_named_and_changes_nothing(bad, message):
    optimizer = tw.Optimizer(params := [np.ones(2), np.ones(3)], RULE)
    with pytest.raises((TypeError, ValueError), match=message):
        optimizer.step([np.ones(2), bad])
    with pytest.raises(ValueError, match="a list of 2"):
        optimizer.step([np.ones(2)])
    assert (params[0].tolist(), optimizer.t) == ([1, 1], 0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: a.setflags(write=False), "read-only"),
        (lambda a: a.resize(2, refcheck=False), r"was float64 of shape \(4,\)"),
    ],
)
def test_a_parameter_spoiled_between_steps(spoil, message):
    optimizer = step_twice(
        params := {"a": np.ones(4), "b": np.ones(4)}, dict.fromkeys("ab", np.ones(4))
    )
    before = params["a"].copy()
    spoil(params["b"])
    with pytest.raises(ValueError, match=rf"params\['b'\].*{message}"):
        optimizer.step(dict.fromkeys("ab", np.ones(4)))
    np.testing.assert_array_equal(params["a"], before)


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        (np.arange(3), {}, "must be float32 or float64"),
        ([1.0, 2.0], {}, r"params\[0\] must be a NumPy array"),
        ([], {}, "params is empty"),
        (np.ones(3), {"max_grad_norm": 0}, "max_grad_norm must be"),
        (np.ones(3), {"bounds": (2, 1)}, "low <= high"),
        (np.ones(3), {"bounds": [(0, 1)] * 2}, "2 pairs for 3 elements"),
        (np.ones(3), {"bounds": "01"}, "bounds must be"),
        (np.ones(3), {"rule": tw.Adam("auto")}, "needs values of f"),
    ],
)
def test_bad_arguments(params, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.Optimizer(params, **{"rule": RULE, **options})


@pytest.mark.parametrize("scale", [1, 1e200])
def test_clipping_is_by_the_joint_norm(scale):
    optimizer = tw.Optimizer(
        params := [np.zeros(1), np.zeros(1)], tw.GD(1.0), max_grad_norm=1, skip_nonfinite=True
    )
    optimizer.step([[3 * scale], [4 * scale]])
    assert optimizer.grad_norm == pytest.approx(5 * scale)
    assert np.ravel(params) == pytest.approx([-0.6, -0.8], rel=1e-6)
    optimizer.step([[-0.6], [0]])
    assert params[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((-1, 2), [2, -1, 2, -1]),
        ((None, 2), [2, -9, 2, -9]),
        ([(0, 1), (-2, None), (None, None), (-3, 3)], [1, -2, 9, -3]),
        (Bounds([0, -2, 0, -3], 4), [4, -2, 4, -3]),
    ],
)
def test_bounds(bounds, expected):
    x = np.zeros((2, 2), order="F")
    optimizer = tw.Optimizer(x, tw.Nesterov(1.0), bounds=bounds)
    optimizer.step([[-9, 9], [-9, 9]])
    assert x.ravel().tolist() == expected
    bounded = np.abs(expected) != 9
    assert (optimizer.point().ravel() == expected)[bounded].all()


def test_a_skipped_step_changes_nothing():
    optimizer = tw.Optimizer(
        params := [np.ones(2), np.ones(2, "f")], tw.NAdam(), skip_nonfinite=True
    )
    for bad in (np.nan, np.inf):
        optimizer.step([[1, 1], [1, bad]])
    assert (optimizer.t, optimizer.skipped, params[0].tolist()) == (0, 2, [1, 1])
    assert not optimizer.state["m"][0].any() and optimizer.state["p"][0] == 1


def test_decayed_state_is_zero_and_never_subnormal():
    optimizer = tw.Optimizer(np.ones(1, "f"), tw.Adam())
    optimizer.step([1])
    for _ in range(2000):
        optimizer.step([0])
        assert not 0 < optimizer.state["m"][0] < np.finfo("f").tiny
    assert optimizer.state["m"][0] == 0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_copy_steps_its_own_parameters(duplicate):
    optimizer = tw.Optimizer(x := np.zeros(2), RULE, bounds=(-9, 9))
    optimizer.step([4, 4])
    twin = duplicate(optimizer)
    twin.step([4, 4])
    assert (x[0], twin.params[0], twin.t) == pytest.approx((-0.4, -1, 2))


def test_the_rule_can_be_replaced():
    optimizer = tw.Optimizer(x := np.zeros(1), RULE)
    optimizer.step([1])
    optimizer.rule = tw.Momentum(1.0, 0.25)
    optimizer.step([1])
    assert x[0] == pytest.approx(-1.35)
    optimizer.lr = 0
    optimizer.step([1])
    assert x[0] == pytest.approx(-1.35)
    with pytest.raises(ValueError, match="other state or switches"):
        optimizer.rule = tw.Adam()


def test_a_large_step_allocates_nothing():
    start, g = rng.normal(size=(2, LARGE))
    optimizer = step_twice(x := start.copy(), g)
    np.testing.assert_allclose(x, after_two_steps(start, g), atol=1e-14)
    tracemalloc.start()
    optimizer.step(g)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


def test_steps_from_several_threads_all_count():
    optimizer = tw.Optimizer(x := np.zeros(LARGE), tw.GD(1.0))
    threads = [
        threading.Thread(target=lambda: [optimizer.step(np.ones(LARGE)) for _ in range(25)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x == -100).all()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_step():
    optimizer = tw.Optimizer(x := np.zeros(LARGE), tw.GD(1.0))
    optimizer.step(np.ones(LARGE))

    def child():
        optimizer.step(np.ones(LARGE))
        assert (x == -2).all()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
