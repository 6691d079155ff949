"""`talweg.torch` beside torch's fastest eager form: `python -m benchmarks.torch_step [--gpu]`."""

import inspect
import subprocess
import sys
from functools import partial

import torch

import talweg.torch as optim
from benchmarks.timing import duration, race, table

DEVICE = "cuda" if "--gpu" in sys.argv else "cpu"
NAMES = ["SGD", "Adagrad", "Adam", "AdamW", "Adadelta", "RMSprop", "Adamax", "NAdam", "RAdam"]


def transformer(layers: int, width: int, words: int) -> list[tuple[int, ...]]:
    matrices = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
    layer = [*matrices, *((rows,) for rows, _ in matrices), *[(width,)] * 4]
    return [(words, width), *layer * layers]


def resnet50() -> list[tuple[int, ...]]:
    shapes, before = [(64, 3, 7, 7)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        shapes.append((4 * width, before, 1, 1))
        for _ in range(blocks):
            shapes += [(width, before, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            before = 4 * width
    return [*shapes, *[shape[:1] for shape in shapes] * 2, (1000, 2048), (1000,)]


CPU_MODELS = {
    "6 tensors, 9k": [(64, 64), (64,), (64, 64), (64,), (10, 64), (10,)],
    "500 tensors of 1k": [(1000,)] * 500,
    "49 tensors, 1M": transformer(4, 128, 1700),
    "73 tensors, 30M": transformer(6, 512, 21700),
}
GPU_MODELS = {
    "LoRA": [(16, 4096)] * 448,
    "ResNet-50": resnet50(),
    "GPT-2 124M": transformer(12, 768, 51281),
    "1.3B": transformer(24, 2048, 51281),
}


def parameters(shapes, dtype=torch.float32):
    params = [torch.randn(shape, dtype=dtype, device=DEVICE).requires_grad_() for shape in shapes]
    for param in params:
        param.grad = torch.randn_like(param)
    return params


def make(module, name, params, **options):
    return getattr(module, name)(params, **({"momentum": 0.9} if name == "SGD" else {}), **options)


def eager_forms(name, params):
    forms = {"foreach": {"foreach": True}}
    if params[0].is_cpu:
        forms["loop"] = {"foreach": False}
    if "fused" in inspect.signature(getattr(torch.optim, name)).parameters:
        forms["fused"] = {"fused": True}
    if name == "Adagrad" and params[0].is_cuda and torch.__version__ < "2.13":
        del forms["fused"]
    return {
        form: make(torch.optim, name, params, **options).step for form, options in forms.items()
    }


def backward(params, _=None):
    """Fresh gradients, in new memory, with torch's threads just used."""
    for param in params:
        param.grad = None
    torch.stack([param.square().mean() for param in params]).sum().backward()


def timed(steps, **options):
    """Times of the steps. On a GPU, of 20 in a row and the wait for them."""
    if DEVICE == "cpu":
        return race(steps, **options)

    def twenty(step):
        for _ in range(20):
            step()
        torch.cuda.synchronize()

    times = race({name: partial(twenty, step) for name, step in steps.items()}, **options)
    return {name: seconds / 20 for name, seconds in times.items()}


def gain(times):
    ours = times.pop("talweg")
    return f"{min(times.values()) / ours:.1f}x"


def cell(name, shapes):
    params = parameters(shapes)
    steps = {"talweg": make(optim, name, params).step, **eager_forms(name, params)}
    is_large = sum(p.numel() for p in params) > 1e7
    looped = gain(timed(steps, rounds=5 if is_large else 9))
    if params[0].is_cuda:
        return looped
    after = race(steps, rounds=5 if is_large else 21, before=partial(backward, params))
    return f"{looped} / {gain(after)}"


def extras(label, shapes):
    """AdamW with clipping and in bfloat16, and Adamax beside its compiled step."""
    params = parameters(shapes)
    fused = make(torch.optim, "AdamW", params, fused=True)

    def clip_then_step():
        torch.nn.utils.clip_grad_norm_(params, 1e9)
        fused.step()

    clipped = {"talweg": optim.AdamW(params, max_grad_norm=1e9).step, "torch": clip_then_step}
    row = [label, duration(timed({"": optim.AdamW(params).step})[""]), gain(timed(clipped))]
    if len(shapes) < 300:  # torch.compile takes many minutes over more tensors.
        torch.compiler.reset()
        compiled = torch.compile(torch.optim.Adamax(params, foreach=True).step)
        compiled()
        row.append(gain(timed({"talweg": optim.Adamax(params).step, "torch": compiled})))
    else:
        row.append("not run")
    params = parameters(shapes, torch.bfloat16)
    return [*row, gain(timed({"talweg": optim.AdamW(params).step, **eager_forms("AdamW", params)}))]


def training(name, layers, width, tokens):
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, 0, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(65 * width, width), torch.nn.TransformerEncoder(layer, layers)
    )
    params, batch = list(model.to(DEVICE).parameters()), torch.randint(width, tokens, device=DEVICE)

    def train(step):
        model.zero_grad()
        model(batch).square().mean().backward()
        step()

    steps = {"talweg": make(optim, name, params).step, **eager_forms(name, params)}
    times = timed({form: partial(train, step) for form, step in steps.items()}, turn=0.1)
    size = f"{sum(p.numel() for p in params) / 1e6:.0f}M"
    return name, size, duration(times["talweg"]), gain(times)


def first_step():
    code = f"""
import time; start = time.perf_counter()
import torch; imported = time.perf_counter()
import talweg.torch as optim
p = torch.ones(9, device="{DEVICE}"); p.grad = p.clone(); optimizer = optim.Adamax([p])
ready = time.perf_counter(); optimizer.step(); p.sum().item()
print(imported - start, time.perf_counter() - ready)"""
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(2)]
    return [duration(float(seconds)) for seconds in runs[1]]


def memory_rate(shapes):
    """AdamW reads four arrays and writes three; a copy reads one and writes one."""
    params = parameters(shapes)
    source = torch.randn(sum(p.numel() for p in params), device=DEVICE)
    copy = partial(torch.empty_like(source).copy_, source)
    times = timed({"step": (step := optim.AdamW(params).step), "copy": copy})
    torch.cuda.reset_peak_memory_stats()
    step()
    extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    rates = [
        count * source.nbytes / times[name] / 1e9 for name, count in (("step", 7), ("copy", 2))
    ]
    return *(f"{rate:.0f} GB/s" for rate in rates), f"{rates[0] / rates[1]:.0%}", f"{extra} B"


def main() -> None:
    models = GPU_MODELS if DEVICE == "cuda" else CPU_MODELS
    rows = ([name, *(cell(name, shapes) for shapes in models.values())] for name in NAMES)
    table("torch's fastest eager step over talweg's", ["", *models], rows)
    header = ["", "AdamW step", "Clip + fused AdamW", "Compiled Adamax", "bfloat16 AdamW"]
    table("Other forms of torch's over talweg's", header, map(extras, models, models.values()))
    size = (12, 768, (8, 512)) if DEVICE == "cuda" else (4, 128, (4, 32))
    rows = (training(name, *size) for name in ("AdamW", "Adamax"))
    table("A whole training step", ["", "Parameters", "talweg", "torch over talweg"], rows)
    table("Start-up with a warm cache", ["import torch", "First step"], [first_step()])
    if DEVICE == "cuda":
        rows = ([label, *memory_rate(shapes)] for label, shapes in models.items())
        table("Memory", ["", "AdamW", "Copy", "Share", "Allocated in a step"], rows)


if __name__ == "__main__":
    main()
