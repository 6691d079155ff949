"""We hold raw pointers, so no sequence of ordinary torch calls may lead them astray."""

import itertools
import multiprocessing

import psutil
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import talweg.torch as optim
from tests.pytorch.pairs import Pair, fused_places

LAYOUTS = {
    "contiguous": lambda t: t.contiguous().clone(),
    "channels_last": lambda t: t.clone(memory_format=torch.channels_last),
    "transposed": lambda t: t.mT.contiguous().mT,
    "spaced": lambda t: t.repeat_interleave(2, -1)[..., ::2],
    "offset": lambda t: torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape),
}


def test_any_layouts(backend):
    for of_param, of_grad in itertools.product(LAYOUTS, repeat=2):
        pair = Pair("Adam", [LAYOUTS[of_param](torch.randn(2, 3, 5, 70))])
        pair.step(2, lambda p, layout=LAYOUTS[of_grad]: layout(torch.randn(p.shape))).check()
        if of_param == of_grad != "spaced" and backend != "calls":
            assert fused_places(pair.ours) == [0]


@pytest.mark.only("numba", "triton")
def test_the_stride_of_a_single_row_does_not_matter(backend):
    pair = Pair("Adam", [torch.randn(1, 5).t(), torch.randn(0, 3), torch.randn(())])
    pair.step(2, lambda p: torch.randn(p.shape)).check()
    assert fused_places(pair.ours) == [0, 1, 2]
    assert [state["step"].item() for state in pair.ours.state.values()] == [2] * 3


@pytest.mark.only("numba")
def test_mapped_weights_and_parameter_subclasses_use_the_kernel(backend):
    class Tagged(torch.nn.Parameter):
        pass

    mapped = torch.frombuffer(bytearray(4001), dtype=torch.float32, offset=1)
    pair = Pair("Adam", [mapped, Tagged(torch.ones(3))]).step(2)
    pair.check()
    assert fused_places(pair.ours) == [0, 1]


@pytest.mark.only("numba", "triton")
def test_state_follows_its_parameter_into_channels_last(backend):
    pair = Pair("Adagrad", [p := torch.randn(2, 3, 4, 5)]).step()
    p.data = p.data.to(memory_format=torch.channels_last)
    pair.step().check()
    assert fused_places(pair.ours) == [0]


def test_a_step_in_inference_mode_does_not_spoil_later_ones(backend):
    pair = Pair("Adam", [torch.randn(3)])
    pair.give()
    with torch.inference_mode():
        pair.ours.step()
    pair.theirs.step()
    pair.ours.param_groups[0]["lr"] = pair.theirs.param_groups[0]["lr"] = 0.1
    pair.step().check()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_step_shared_parameters():
    optimizer = optim.SGD(params := [torch.zeros(1000).share_memory_() for _ in range(40)], 1.0)
    for param in params:
        param.grad = torch.ones(1000)
    optimizer.step()
    child = multiprocessing.get_context("fork").Process(target=optimizer.step, daemon=True)
    child.start()
    child.join(60)
    assert torch.cat(params).eq(-2).all()


def test_neighbours_are_untouched(backend):
    buffer = torch.zeros(3, 4100)
    params = [buffer[0, 1:4098], buffer[2, ::2]]
    Pair("Adam", params).step(2).check()
    for param in params:
        param.zero_()
    assert not buffer.any()


def test_lazy_bits_are_honoured(backend):
    complex_pair = Pair(
        "Adam", [torch.randn(3, dtype=torch.cfloat), torch.randn(3, dtype=torch.cfloat).conj()]
    )
    complex_pair.step().step(2, lambda p: torch.randn_like(p).conj()).check()
    Pair("Adam", [torch.randn(3)]).step().step(2, lambda p: torch._neg_view(torch.randn(3))).check()
    Pair("Adam", [torch.randn(3)]).step().step(2, lambda p: torch.randn(1).expand(3)).check()


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_shared_memory_takes_every_step(backend):
    base = torch.zeros(100_000 if backend == "numba" else 10)
    params = [base, base, base[5:]]
    optimizer = optim.SGD(params, lr=1.0)
    for param in params:
        param.grad = torch.ones_like(param)
    for _ in range(5):
        optimizer.step()
    assert base[:5].eq(-10).all() and base[5:].eq(-15).all()


def test_a_gradient_that_overlaps_its_parameter(backend):
    base = torch.arange(9.0)
    optimizer = optim.SGD([p := base[1:]], lr=1.0)
    p.grad = base[:-1]
    optimizer.step()
    assert p.tolist() == [1] * 8


def test_backward_notices_a_step(backend):
    optimizer = optim.Adam([p := torch.ones(3, requires_grad=True)])
    p.grad = torch.ones(3)
    for _ in range(2):
        loss = (p * p).sum()
        optimizer.step()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_model_moved_to_another_dtype(backend):
    model = torch.nn.Linear(3, 1, bias=False)
    pair = Pair("Adam", model.parameters()).step()
    model.double()
    pair.give(lambda p: None)
    model.weight.grad, pair.twins[0].grad = torch.ones(1, 3).double(), torch.ones(1, 3)
    pair.ours.step()
    pair.theirs.step()
    torch.testing.assert_close(model.weight.float(), pair.twins[0])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p, s: setattr(p, "data", torch.ones(2)), "but its gradient is"),
        (lambda p, s: setattr(p.grad, "data", torch.ones(2)), "but its gradient is"),
        (lambda p, s: setattr(p, "data", torch.ones(4, dtype=torch.int32)), "floating-point"),
        (lambda p, s: setattr(p, "data", torch.ones(1).expand(4)), "share memory"),
        (lambda p, s: s["exp_avg"].resize_(2), r"must have shape \(4,\)"),
        (lambda p, s: s["step"].resize_(0), r"must have shape \(\)"),
        (lambda p, s: p.untyped_storage().resize_(0), "has been freed"),
        (lambda p, s: p.grad.untyped_storage().resize_(4), "has been freed"),
        (lambda p, s: s["exp_avg_sq"].untyped_storage().resize_(0), "has been freed"),
    ],
)
def test_a_spoiled_tensor_is_named_before_any_write(backend, spoil, message):
    first, second = torch.ones(4), torch.ones(6)[2:]
    optimizer = optim.Adam([("first", first), ("second", second)])
    first.grad, second.grad = torch.ones(4), torch.ones(4)
    optimizer.step()
    before = first.clone()
    spoil(second, optimizer.state[second])
    for _ in range(2):
        with pytest.raises((RuntimeError, TypeError, ValueError), match=message) as caught:
            optimizer.step()
        assert "parameter 1 (second) of group 0" in str(caught.value)
    assert torch.equal(first, before)


def test_another_kind_of_device():
    optimizer = optim.NAdam([p := torch.ones(3, device="meta")])
    p.grad = torch.ones_like(p)
    optimizer.step()
    assert optimizer.state[p]["exp_avg"].is_meta and optimizer.state[p]["step"].item() == 1


def test_more_than_two_billion_elements(backend, request):
    if backend != ("triton" if request.config.getoption("--gpu") else "numba"):
        pytest.skip("only a compiled kernel is quick enough")
    if psutil.virtual_memory().available < 12e9:
        pytest.skip("needs 12 GB of free memory")
    optimizer = optim.SGD([p := torch.zeros(2**31 + 5, dtype=torch.bfloat16)], lr=1.0)
    p.grad = torch.empty_like(p)
    p.grad[-3:] = 1
    optimizer.step()
    assert p[-3:].tolist() == [-1] * 3


places, layouts = st.integers(0, 2), st.sampled_from(list(LAYOUTS.values()))
keys = st.sampled_from(["exp_avg", "exp_avg_sq", "step"])


class Meddler(RuleBasedStateMachine):
    """Does the same to ours and to torch's, and watches the memory that was given up."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.pair = Pair("Adam", [torch.randn(2, 3, 1, 4) for _ in range(3)], lr=0.1).step()
        self.retired = []

    def both(self, place):
        pair = self.pair
        return (pair.ours, pair.params[place]), (pair.theirs, pair.twins[place])

    def retire(self, tensor):
        self.retired.append((tensor, tensor.clone()))

    @rule(layout=layouts, absent=st.sets(places, max_size=2))
    def step(self, layout, absent):
        turns = itertools.count()
        self.pair.step(1, lambda p: None if next(turns) in absent else layout(torch.randn_like(p)))

    @rule(place=places, layout=layouts, how=st.sampled_from(["data", "set_", "swap"]))
    def move_parameter(self, place, layout, how):
        p = self.pair.params[place]
        old, new = p.data, layout(p.data.clone())
        if how == "data":
            p.data = new
        elif how == "set_":
            p.set_(new)
        else:
            torch.utils.swap_tensors(p, new.detach())
        self.retire(old)

    @rule(place=places, key=keys, layout=layouts, in_place=st.booleans())
    def move_state(self, place, key, layout, in_place):
        state = self.pair.ours.state[self.pair.params[place]]
        if key in state:
            old = state[key].data
            new = old.clone() if key == "step" else layout(old.clone())
            if in_place:
                state[key].data = new
            else:
                state[key] = new
            self.retire(old)

    @rule(place=places)
    def free_and_restore(self, place):
        p = self.pair.params[place]
        values, size = p.clone(), p.untyped_storage().nbytes()
        p.untyped_storage().resize_(0)
        self.retire(torch.ones(size // 8))
        p.untyped_storage().resize_(size)
        p.copy_(values)

    @rule(place=places, width=st.integers(1, 9))
    def prune(self, place, width):
        new = torch.randn(2, 3, 1, width)
        for optimizer, p in self.both(place):
            self.retire(p.data)
            p.data, p.grad = new.clone(), None
            for value in optimizer.state.pop(p, {}).values():
                self.retire(value)

    @rule(place=places)
    def clear_state(self, place):
        for optimizer, p in self.both(place):
            optimizer.state[p].clear()

    @rule(place=places, count=st.integers(0, 50), as_number=st.booleans())
    def edit_count(self, place, count, as_number):
        (ours, p), (theirs, twin) = self.both(place)
        if ours.state[p]:
            ours.state[p]["step"] = count if as_number else torch.tensor(count, dtype=torch.float32)
            theirs.state[twin]["step"].fill_(count)
            self.pair.step()

    @rule(from_torch=st.booleans())
    def reload(self, from_torch):
        pair = self.pair
        old = [value for state in pair.ours.state.values() for value in state.values()]
        pair.ours.load_state_dict((pair.theirs if from_torch else pair.ours).state_dict())
        for value in old:
            self.retire(value)

    @rule()
    def reorder(self):
        for optimizer in (self.pair.ours, self.pair.theirs):
            optimizer.param_groups[0]["params"].reverse()

    @rule(decay=st.sampled_from([0, 0.1]), beta=st.sampled_from([0.0, 0.9]))
    def edit_group(self, decay, beta):
        for optimizer in (self.pair.ours, self.pair.theirs):
            optimizer.param_groups[0].update(weight_decay=decay, betas=(beta, 0.99))

    @invariant()
    def agrees_and_stays_in_its_own_memory(self):
        self.pair.check(rtol=0, atol=1e-11)
        assert all(torch.equal(tensor, values) for tensor, values in self.retired)


@pytest.mark.only("numba", "triton")
def test_no_sequence_of_calls_corrupts_memory(backend, float64):
    examples = 80 if backend == "numba" else 8
    run_state_machine_as_test(
        Meddler, settings=settings(max_examples=examples, stateful_step_count=25)
    )
