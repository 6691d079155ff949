"""A run that is interrupted, in any way and at any moment, continues to the same bits."""

import errno
import io
import itertools
import json
import os
import random
import shutil
import signal
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

import talweg as tw
from fuzz.checkpoint import check
from talweg.descent.saving import checkpoint
from talweg.rules.methods import RULES

ROWS = np.random.default_rng(0).normal(size=(50, 3))
KINDS = {
    "auto": {},
    "fixed": {"method": tw.NAdam(tw.schedules.cosine(0.1, 50))},
    "look-ahead": {"method": "nesterov", "bounds": (-1.5, 0.9)},
    "differences": {"jac": None},
    "arrays": {"x0": np.linspace(-1, 1, 40)},
    "blocked": {"jac": lambda x: rosen_der(x) if x[0] < -1.1 else x * np.nan},
    "batches": {
        "fun": lambda x, rows: np.mean((rows @ x - 1) ** 2),
        "jac": lambda x, rows: 2 * rows.T @ (rows @ x - 1) / len(rows),
        "batches": tw.minibatches(ROWS, size=8, epochs=6, seed=0),
    },
}
KINDS["list"] = KINDS["batches"] | {"batches": list(KINDS["batches"]["batches"]), "method": tw.GD()}


def run(**options):
    return tw.minimize(
        **{"fun": rosen, "x0": [-1.2, 1, 0], "jac": rosen_der, "maxiter": 60} | options
    )


def assert_same(result, expected):
    assert result.keys() == expected.keys()
    for name, value in expected.items():
        if name == "history":
            np.testing.assert_equal(vars(result.history), vars(value))
        else:
            assert_array_equal(result[name], value, err_msg=name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_ctrl_c_inside_a_users_function_loses_nothing(path, kind, history):
    options = {"fun": rosen, "jac": rosen_der, "history": history} | KINDS[kind]
    calls, steps = itertools.count(1), []

    def flaky(function):
        def call(*args):
            if next(calls) % (23 if kind == "differences" else 8) == 0:
                raise KeyboardInterrupt
            return function(*args)

        return function and call

    interrupted = options | {name: flaky(options[name]) for name in ("fun", "jac")}
    for attempt in itertools.count():
        try:
            result = run(**interrupted, checkpoint=path, callback=steps.append)
            break
        except KeyboardInterrupt:
            assert attempt < 500
    assert attempt > 2
    assert len(steps) == result.nit
    assert_same(result, run(**options))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("fun", [rosen, "rosenbrock"])
def test_a_signal_at_any_moment_loses_nothing(path, fun):
    options = {"fun": fun, "x0": [-1.2, 1], "maxiter": 6000, "tol": 0, "history": True}
    options["jac"] = None if fun == "rosenbrock" else rosen_der
    expected, result, attempts = run(**options), None, 0
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        while result is None:
            try:
                attempts += 1
                signal.setitimer(signal.ITIMER_PROF, 0.001 * attempts)
                result = run(**options, checkpoint=path)
                signal.setitimer(signal.ITIMER_PROF, 0)
            except KeyboardInterrupt:
                pass
        assert signal.getsignal(signal.SIGPROF) is signal.default_int_handler
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert attempts > 2
    assert_same(result, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["auto", "batches"])
def test_a_killed_run_loses_nothing(path, kind, monkeypatch):
    """The run saves at every step, so most kills land in a save. TALWEG_KILLS sets how many."""
    monkeypatch.setattr(checkpoint, "_SHORTEST", 0)
    monkeypatch.setattr(checkpoint, "_LONGEST", 0)
    monkeypatch.setattr(checkpoint, "_SHARE", np.inf)
    kills, dice = int(os.environ.get("TALWEG_KILLS", 8)), random.Random(0)
    options = KINDS[kind] | {"maxiter": 40 * kills, "tol": 0, "history": True}
    if kind == "batches":
        options["batches"] = tw.minibatches(ROWS, size=8, epochs=6 * kills, seed=0)
    expected, reached = run(**options), [0]
    for _ in range(kills):
        if not (child := os.fork()):
            try:
                run(**options, checkpoint=path)
            finally:
                os._exit(0)
        while not path.exists():
            time.sleep(0.001)
        time.sleep(dice.uniform(0, 0.06))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        reached.append(len(np.load(path)["history.lr"]))
    assert reached == sorted(reached)
    monkeypatch.undo()
    assert_same(run(**options, checkpoint=path), expected)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", [name for name in KINDS if name != "batches"])
def test_a_finished_run_goes_on_with_a_larger_maxiter(path, kind):
    options = KINDS[kind] | {"history": True}
    for steps in (0, 3, 4, 25, 25, 60):
        assert_same(run(**options, maxiter=steps, checkpoint=path), run(**options, maxiter=steps))


def test_a_converged_run_goes_on_only_with_another_tol(path):
    loose = run(maxiter=9000, tol=1e-2, checkpoint=path)
    assert loose.success
    assert_same(run(maxiter=9999, tol=1e-2, checkpoint=path), loose)
    assert run(maxiter=9999, checkpoint=path).nit > loose.nit


def test_the_shuffle_and_a_random_start_are_kept_without_a_seed(path, tmp_path):
    def go(path, steps):
        options = KINDS["list"] | {"batches": tw.minibatches(ROWS, size=8, epochs=6)}
        return run(**options, x0=None, bounds=[(-9, 9)] * 3, maxiter=steps, checkpoint=path)

    go(path, 10)
    copy = shutil.copy(path, tmp_path / "copy")
    assert_same(go(path, 40), go(copy, 40))


def test_a_history_is_not_dropped_by_a_run_that_does_not_ask_for_it(path):
    run(maxiter=10, history=True, checkpoint=path)
    assert "history" not in run(maxiter=20, checkpoint=path)
    assert_same(run(history=True, checkpoint=path), run(history=True))


def edited_rule(power):
    @dataclass(frozen=True)
    class Mine(tw.Rule):
        def update(self, xp, t, x, g):
            return x - self.lr * xp.sign(g) / t**power

    return Mine()


def batches(size=8, epochs=6, seed=0):
    return KINDS["batches"] | {"batches": tw.minibatches(ROWS, size=size, epochs=epochs, seed=seed)}


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, {"method": "adam"}, "rule 'adamax:lr=auto', not 'adam:lr=auto'"),
        ({"method": tw.Adam()}, {"method": tw.Adam(beta1=0.8)}, "rule"),
        ({"method": edited_rule(1)}, {"method": edited_rule(2)}, "rule"),
        ({"method": tw.Adam(lambda k: 0.1)}, {"method": tw.Adam(lambda k: 0.2)}, "schedule"),
        ({}, {"x0": [1, 2]}, r"shape '\(3,\)', not '\(2,\)'"),
        ({}, {"bounds": (-2, 2)}, "bounds"),
        ({"bounds": [(0, 1), (0, 2), (0, 3)]}, {"bounds": [(0, 1), (0, 2), (0, 4)]}, "bounds"),
        ({"fun": "x^2+y+z", "jac": None}, {"fun": "x^4+y+z", "jac": None}, "formula"),
        ({}, {"fun": lambda x: rosen(x - 1)}, "another function"),
        ({}, {"history": True}, "without a history"),
        (batches(), batches(size=9), "batches '8 of 50 rows'"),
        (batches(), batches(seed=1), "another seed"),
        (batches(), batches(epochs=1), "more than are given"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(path, before, after, message):
    run(**before, checkpoint=path)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run(**after, checkpoint=path)
    assert path.read_bytes() == saved


def test_a_start_that_fails_leaves_no_file_to_override_a_better_one(path):
    assert not tw.minimize("x - log(x)", -1, checkpoint=path).success
    assert tw.minimize("x - log(x)", 3, checkpoint=path).x == pytest.approx(1)


def test_a_stall_is_not_passed_on_to_a_mended_jac(path):
    wrong = {"jac": lambda x: -rosen_der(x), "maxiter": 9000, "checkpoint": path}
    assert_same(run(**wrong), run(**wrong))
    with pytest.raises(ValueError, match="another function, jac"):
        run(checkpoint=path)


def test_the_same_problem_in_other_words_is_accepted(path):
    tw.minimize("(x-2)^2 + y^4", [0, 1], bounds=(-3, 3), maxiter=9, checkpoint=path)
    again = tw.minimize("(x − 2)² + y**4", [0, 1], bounds=[(-3, 3)] * 2, maxiter=0, checkpoint=path)
    assert again.nit == 9


def test_a_cut_off_foreign_or_newer_file_is_refused_and_left_alone(path):
    run(checkpoint=path)
    whole = path.read_bytes()
    np.savez(foreign := io.BytesIO(), x=np.array([None]))
    with zipfile.ZipFile(newer := io.BytesIO(), "w") as file:
        file.writestr("header.json", json.dumps({"format": "talweg checkpoint", "version": 2}))
    flipped = whole.replace(np.load(path)["x"].tobytes(), bytes(24))
    cases = dict.fromkeys([b"", b"notes", whole[:-1], whole[:999], flipped], "cut off, damaged")
    cases |= {foreign.getvalue(): "no checkpoint", newer.getvalue(): "has format 2"}
    for content, message in cases.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            run(checkpoint=path)
        assert path.read_bytes() == content


def test_damaged_files_give_a_result_or_a_clear_error():
    dice = random.Random(0)
    accepted = [check(dice.randbytes(dice.choice([6, 11]))) for _ in range(150)]
    assert 0 < sum(accepted) < len(accepted)


def test_a_full_disk_keeps_the_last_checkpoint(path):
    resource = pytest.importorskip("resource")
    run(maxiter=10, history=True, checkpoint=path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    try:
        with pytest.raises(OSError, match="earlier checkpoint there is intact") as error:
            run(history=True, checkpoint=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert list(path.parent.iterdir()) == [path]
    assert_same(run(history=True, checkpoint=path), run(history=True))


def test_a_file_of_version_1_still_loads(path):
    """It holds 5 steps of this run."""
    shutil.copy(Path(__file__).parent / "data" / "checkpoint-1.npz", path)
    options = {"jac": lambda x: 2 * (x - 2), "history": True, "checkpoint": path, "maxiter": 9}
    res = tw.minimize(lambda x: (x - 2) ** 2, 99, tw.Momentum(0.1, 0.5), **options)
    x, v = [4.0], 0
    for _ in range(9):
        v = 0.5 * v + 2 * (x[-1] - 2)
        x.append(x[-1] - 0.1 * v)
    assert_allclose(res.history.x, x, rtol=1e-15)


def optimizer(rule, shape=(3, 2), **options):
    params = {"w": np.ones(shape).T, "b": [np.ones((), np.float32)]}
    return tw.Optimizer(params, rule, **options)


def train(opt, steps):
    for _ in range(steps):
        point = opt.point()
        opt.step({"w": np.sin(point["w"] + opt.t + np.arange(3)), "b": [point["b"][0] * 2]})
    return [opt.params, opt.state, opt.t]


@pytest.mark.parametrize("kind", RULES.values())
def test_an_optimizer_saves_and_loads_to_the_same_bits(path, kind):
    first, second = optimizer(kind()), optimizer(kind())
    train(first, 5)
    first.save(path)
    second.load(path)
    np.testing.assert_equal(train(second, 5), train(optimizer(kind()), 10))


def test_an_optimizer_that_refuses_a_file_is_unchanged(path):
    train(first := optimizer(tw.Adam()), 5)
    first.save(path)
    others = [optimizer(tw.AdaMax()), optimizer(tw.Adam(), (3, 3))]
    for other in [*others, optimizer(tw.Adam(), bounds=(0, 1))]:
        with pytest.raises(ValueError, match="was saved with"):
            other.load(path)
        assert (other.t, other.params["w"].min()) == (0, 1)
    with pytest.raises(ValueError, match=r"rule 'adam:lr=0\.001'.* continue as it was saved"):
        optimizer(tw.Adam(0.1)).load(path)
    with pytest.raises(ValueError, match="writer 'Optimizer', not 'minimize'"):
        run(checkpoint=path)
