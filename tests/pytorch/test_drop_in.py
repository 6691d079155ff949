"""torch's signatures, results, schedulers and saved state."""

import copy
import inspect
import io
import pickle

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import talweg as tw
import talweg.torch as optim
from tests.catalogue import PEERS, Cautious, cautious_by_hand, label
from tests.pytorch.pairs import NAMES, Pair, fused_places

TIGHT = {"rtol": 0, "atol": 1e-12}
every_class = pytest.mark.parametrize("name", NAMES)


def with_momentum(name):
    return {"momentum": 0.9} if name == "SGD" else {}


def saved(optimizer):
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@every_class
def test_signatures_and_groups_are_torchs(name):
    def arguments(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(a.name, a.kind, a.default) for a in found if a.kind != a.VAR_KEYWORD]

    assert arguments(optim) == arguments(torch.optim)
    ours, theirs = (getattr(module, name)([torch.ones(1)]) for module in (optim, torch.optim))
    assert ours.state_dict()["param_groups"] == theirs.state_dict()["param_groups"]


@pytest.mark.parametrize(
    ("name", "arguments"), [p[1:] for p in PEERS], ids=[label(*p[1:]) for p in PEERS]
)
def test_results_and_state_are_torchs(backend, float64, name, arguments):
    params = [torch.randn(3, 700), torch.randn(()), torch.randn(5, dtype=torch.complex128)]
    pair = Pair(name, params, **arguments).step(7)
    pair.check(**TIGHT)
    assert fused_places(pair.ours) == ([] if backend == "calls" else [0, 1, 2])
    for param, twin in zip(pair.params, pair.twins, strict=True):
        ours, theirs = pair.ours.state[param], pair.theirs.state[twin]
        assert ours.keys() == {"step", *theirs}
        assert ours["step"].dtype == torch.float64
        torch.testing.assert_close(
            {k: ours[k] for k in theirs}, dict(theirs), check_device=False, **TIGHT
        )


@every_class
def test_float32(backend, name):
    Pair(name, [torch.randn(2500)], **with_momentum(name)).step(7).check()


def test_lion(backend, float64):
    x, m = torch.randn(9), 0
    optimizer = optim.Lion([p := x.clone()], lr=0.1, weight_decay=0.5)
    for g in torch.randn(5, 9):
        x, m = x - 0.1 * (torch.sign(0.9 * m + 0.1 * g) + 0.5 * x), 0.99 * m + 0.01 * g
        p.grad = g
        optimizer.step()
    torch.testing.assert_close(p, x, **TIGHT)


def test_a_users_rule(backend, float64):
    start, gradients = torch.randn(9), torch.randn(6, 9)
    optimizer = optim.Optimizer([p := start.clone()], Cautious())
    for p.grad in gradients:
        optimizer.step()
    expected = cautious_by_hand(start.cpu().numpy(), gradients.cpu().numpy())
    np.testing.assert_allclose(p.cpu(), expected, **TIGHT)


def test_a_rule_with_a_schedule_resumes():
    rule = tw.GD(tw.schedules.exponential(1.0, 0.5))
    p = torch.zeros(1)
    p.grad = torch.ones(1)
    first, second = optim.Optimizer([p], rule), optim.Optimizer([p], rule)
    first.step()
    second.load_state_dict(saved(first))
    second.step()
    second.step()
    assert p.item() == -1.75


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: optim.Adam(p, differentiable=True), "differentiable=True"),
        (lambda p: optim.Adam(p, momentum=0.9), "Adam has no option 'momentum'"),
        (lambda p: optim.Adam(p, betas=(1.2, 0.9)), r"beta1 must be in \[0, 1\), got 1.2"),
        (lambda p: optim.Adam(p, betas=0.9), "betas must be two numbers"),
        (lambda p: optim.RMSprop(p, alpha=-1), "alpha must be"),
        (lambda p: optim.SGD(p, lr=-1), "lr must be"),
        (lambda p: optim.SGD([{"params": p, "momentum": -1}]), "momentum must be"),
        (lambda p: optim.Optimizer(p, {"lr": 1}), "subclass torch.optim.Optimizer"),
        (lambda p: optim.SGD(p, nesterov=True), "needs a momentum"),
        (lambda p: optim.SGD(p, bounds=(1, 0)), "low <= high"),
        (lambda p: optim.SGD(p, max_grad_norm=-1), "max_grad_norm must be"),
        (lambda p: optim.Optimizer(p, tw.Nesterov()), "nesterov=True"),
    ],
)
def test_options_are_refused_by_name(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make([torch.ones(1)])


@pytest.mark.only("numba")
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize(
    "schedule",
    [
        lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=12),
        lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 3),
        lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 4),
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o), lr_scheduler.StepLR(o, 2)], [3]
        ),
    ],
)
def test_schedulers(backend, float64, name, schedule):
    pair = Pair(name, [torch.randn(5)], **with_momentum(name))
    schedulers = [schedule(pair.ours), schedule(pair.theirs)]
    plan = pair.step().ours._engine._plan
    for _ in range(10):
        for scheduler in schedulers:
            scheduler.step()
        pair.step()
    pair.check(**TIGHT)
    assert pair.ours._engine._plan is plan


def test_edits_apply_on_the_next_step(backend, float64):
    lr, betas = torch.tensor(0.1), [0.9, 0.99]
    pair = Pair("Adamax", [torch.randn(5)], lr=0.1)
    pair.ours.param_groups[0].update(lr=lr, betas=betas)
    pair.theirs.param_groups[0].update(betas=betas)
    pair.step()
    lr.fill_(0.3)
    pair.theirs.param_groups[0]["lr"] = 0.3
    betas[0] = 0.5
    for optimizer in (pair.ours, pair.theirs):
        optimizer.state[optimizer.param_groups[0]["params"][0]]["step"].fill_(7)
    pair.step(2).check(**TIGHT)


def test_momentum_turned_on_and_off(backend, float64):
    pair = Pair("SGD", [torch.randn(5)], lr=0.1, dampening=0.5)
    for momentum in (0, 0.9, 0, 0.5):
        for optimizer in (pair.ours, pair.theirs):
            optimizer.param_groups[0]["momentum"] = momentum
        pair.step(2).check(**TIGHT)


def test_closures_hooks_and_added_groups():
    a, b, calls = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True), []
    optimizer = optim.SGD([a], lr=0.25)
    optimizer.register_step_pre_hook(lambda *_: calls.append(a.item()))
    optimizer.register_step_post_hook(lambda *_: calls.append(a.item()))

    def closure():
        optimizer.zero_grad()
        (loss := (a + b).sum()).backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure) == 2
    optimizer.add_param_group({"params": b, "lr": 0.5})
    b.grad = None
    optimizer.step(closure)
    assert (calls, b.item()) == ([1, 0.75, 0.75, 0.5], 0.5)


def test_a_late_first_gradient_counts_from_one(backend):
    pair = Pair("Adam", [torch.randn(2), torch.randn(3)])
    pair.step(5, lambda p: torch.randn(2) if len(p) == 2 else None).step()
    pair.step(1, lambda p: torch.randn(3) if len(p) == 3 else None).check()
    assert [pair.ours.state[p]["step"].item() for p in pair.params] == [6, 2]


def test_counting_goes_past_float32(backend):
    pair = Pair("Adam", [p := torch.ones(1)]).step()
    pair.ours.state[p]["step"].fill_(2**24)
    assert pair.step(3).ours.state[p]["step"].item() == 2**24 + 3


@pytest.mark.parametrize(
    ("name", "arguments"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {})]
)
@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_sparse_gradients(backend, name, arguments):
    def sparse(p):
        return torch.sparse_coo_tensor(torch.randint(6, (1, 4)), torch.randn(4, 3), p.shape)

    pair = Pair(name, [torch.randn(6, 3)], **arguments).step(3, sparse)
    pair.check()
    pair.ours.load_state_dict(pair.theirs.state_dict())
    pair.step(2, sparse).check()
    with pytest.raises(RuntimeError, match="Adam does not support sparse gradients"):
        optim.Adam(pair.params).step()


@every_class
def test_state_loads_both_ways(float64, name):
    pair = Pair(name, [torch.randn(2, 3).t()], **with_momentum(name)).step(3)
    swapped = Pair(name, pair.params, ours={"max_grad_norm": 1e9, "bounds": (-99, 99)}, lr=7.0)
    swapped.ours.load_state_dict(saved(pair.theirs))
    swapped.theirs.load_state_dict(saved(pair.ours))
    for optimizer, params in (
        (swapped.ours, swapped.params),
        (swapped.theirs, swapped.twins),
        (pair.theirs, pair.twins),
    ):
        for g in torch.arange(18.0).reshape(3, 2, 3).mT:
            params[0].grad = g
            optimizer.step()
    torch.testing.assert_close(swapped.params, pair.twins, **TIGHT)
    swapped.check(**TIGHT)
    assert fused_places(swapped.ours) == [0]
    group = swapped.ours.param_groups[0]
    assert (group["max_grad_norm"], group["bounds"]) == (1e9, (-99, 99))


@pytest.mark.parametrize("name", ["SGD", "NAdam"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_resumed_run_has_the_same_bits(backend, name, dtype):
    start, gradients = torch.randn(40).to(dtype), torch.randn(6, 40).to(dtype)

    def run(pause):
        optimizer = getattr(optim, name)([p := start.clone()], **with_momentum(name))
        for count, p.grad in enumerate(gradients):
            if count == pause:
                state, optimizer = saved(optimizer), getattr(optim, name)([p], lr=9.0)
                optimizer.load_state_dict(state)
            optimizer.step()
        return p

    assert torch.equal(run(pause=3), run(pause=None))


@pytest.mark.parametrize("other", ["Adamax", "SGD"])
def test_another_optimizers_state_is_refused(other):
    source = Pair(other, [torch.ones(3)], **with_momentum(other)).step().theirs
    with pytest.raises(ValueError, match="another optimizer's"):
        optim.Adam([torch.ones(3)]).load_state_dict(source.state_dict())


def test_a_schedule_leaves_a_groups_own_rate_and_is_not_read_ahead():
    a, b, rates = torch.zeros(1), torch.zeros(1), [1.0, 2.0]
    optimizer = optim.Optimizer(
        [{"params": a}, {"params": b, "lr": 0.25}], tw.GD(rates.__getitem__)
    )
    a.grad = b.grad = torch.ones(1)
    optimizer.step()
    optimizer.step()
    assert (a.item(), b.item()) == (-3, -0.5)


def test_the_rest_of_torch_optim_is_there():
    from talweg.torch.lr_scheduler import StepLR

    assert (StepLR, optim.LBFGS) == (lr_scheduler.StepLR, torch.optim.LBFGS)
    assert isinstance(optim.Adam([torch.ones(1)], amsgrad=None), optim.Optimizer)


def test_hooks_run_once_for_a_subclass_and_the_profiler_sees_the_step():
    class Mine(optim.SGD):
        def step(self):
            super().step()

    optimizer, calls = Mine([torch.ones(1)]), []
    optimizer.register_step_pre_hook(lambda *_: calls.append(1))
    optimizer.step()
    with torch.autograd.profiler.profile() as profile:
        optim.SGD([torch.ones(1)]).step()
    assert calls == [1]
    assert "Optimizer.step#SGD.step" in {event.name for event in profile.function_events}


def test_loading_live_state_copies_it():
    first, second = (Pair("Adam", [torch.ones(3)]).step() for _ in range(2))
    second.ours.load_state_dict(first.ours.state_dict())
    before = copy.deepcopy(second.ours.state_dict()["state"])
    first.step()
    torch.testing.assert_close(second.ours.state_dict()["state"], before, rtol=0, atol=0)


def test_loading_state_of_another_shape_changes_nothing():
    small, large = (
        Pair("Adam", [torch.ones(3)], lr=0.5).step(),
        Pair("Adam", [torch.ones(4)]).step(),
    )
    with pytest.raises(
        ValueError, match=r"exp_avg of parameter 0 of group 0 must have shape \(4,\)"
    ):
        large.ours.load_state_dict(small.ours.state_dict())
    large.step().check()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_copy_steps_the_copied_parameters(duplicate):
    pair = Pair("Adam", [p := torch.ones(3)]).step()
    before, twin = p.clone(), duplicate(pair.ours)
    (copied,) = twin.param_groups[0]["params"]
    copied.grad, pair.twins[0].grad = torch.ones(3), torch.ones(3)
    twin.step()
    pair.theirs.step()
    assert torch.equal(p, before)
    torch.testing.assert_close(copied, pair.twins[0])


@every_class
def test_a_step_of_nothing_allocates_the_state(name):
    pair = Pair(name, [p := torch.ones(3)], lr=0.0, **with_momentum(name)).step(1, torch.zeros_like)
    assert p.tolist() == [1, 1, 1]
    assert pair.ours.state[p].keys() >= pair.theirs.state[pair.twins[0]].keys()
    assert all(value.isfinite().all() for value in pair.ours.state[p].values())
