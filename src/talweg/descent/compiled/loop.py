"""The compiled loop: `Run` and `pacing` for a chunk of runs at a time. Loaded through the cache.

It knows no rule and no formula, and calls their kernel by address. So one compilation serves all.
"""

import inspect
import math
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from talweg.descent import policy, stopping
from talweg.descent.compiled.batch import Plan, example
from talweg.kernels.calls import FLAGS, call, merged
from talweg.kernels.lanes import COUNT, FIRST_COLUMN, LAST, ROW, RUN, F
from talweg.kernels.machine import entry, pointer

for module in (stopping, policy):
    for _, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__:
            register_jitable(forceinline=True, **FLAGS)(function)

# The loader rewrites this line. With a SIZE of 0, the plan gives the number of variables.
AUTOMATIC, SIZE = False, 0

# A lane's columns. Those of an automatic rate end with its scale, its norm and the rate.
X, G, STATE = range(3)
SCALE, NORM, RATE = -3, -2, -1


@merged
def size(p: Any) -> Any:
    return SIZE or p.size


@merged
def row(p: Any, column: int, i: int) -> Any:
    """Where a lane keeps variable i of this column."""
    column += STATE + p.slots if column < 0 else 0
    return FIRST_COLUMN + (column * size(p) + i) * ROW


@merged
def lane_at(lanes: Any, lane: int) -> Any:
    return pointer(np.int64(lanes.ctypes.data) + 8 * lane, numba.float64)


@merged
def swap(lanes: Any, lane: int, other: int) -> None:
    a, b = lane_at(lanes, lane), lane_at(lanes, other)
    for at in range(0, lanes.size if lane != other else 0, ROW):
        a[at], b[at] = b[at], a[at]


@merged
def most(a: float, b: float) -> float:
    """The larger, or NaN if there is one."""
    return a if (a > b) | (a != a) else b


@merged
def inside(box: Any, i: int, x: float) -> Any:
    return -most(-most(x, box[0, i]), -box[1, i])


@merged
def judged(p: Any, box: Any, i: int, x: float, g: float) -> Any:
    """A part of the projected gradient of the function that the rule really minimises."""
    g = p.sign * g + p.decay * x if p.decay else p.sign * g
    return stopping.project(x, g, box[0, i], box[1, i]) if p.bounded else g


@merged
def judged_value(p: Any, own: Any) -> Any:
    squares = 0.0
    for i in range(size(p) if p.decay else 0):
        squares += own[row(p, X, i)] * own[row(p, X, i)]
    return p.sign * own[F] + p.decay / 2 * squares


@merged
def keep(b: Any, p: Any, own: Any, run: int) -> None:
    """Make the lane's point the run's best."""
    b.fun[run] = own[F]
    for i in range(size(p)):
        b.x[run, i], b.jac[run, i] = own[row(p, X, i)], own[row(p, G, i)]


@merged
def restart(b: Any, p: Any, own: Any, run: int) -> None:
    """Go back to the best point, and clear the rule's state."""
    norm = own[COUNT] = 0.0
    for i in range(size(p)):
        x = own[row(p, X, i)] = b.x[run, i]
        for slot in range(p.slots + SCALE * AUTOMATIC):
            own[row(p, STATE + slot, i)] = b.cleared[slot]
        if AUTOMATIC:
            slope = judged(p, b.box, i, x, b.jac[run, i])
            norm = most(norm, abs(slope * own[row(p, SCALE, i)]))
    for i in range(size(p) * AUTOMATIC):
        own[row(p, NORM, i)] = most(norm, policy.LEAST_NORM)


@merged
def begin(b: Any, p: Any, own: Any, run: int) -> None:
    keep(b, p, own, run)
    slope = extent = 0.0
    for i in range(size(p)):
        x, scale = b.x[run, i], stopping.size(b.x[run, i])
        slope = most(slope, abs(judged(p, b.box, i, x, b.jac[run, i]) * scale))
        extent = most(extent, abs(x))
        if AUTOMATIC:
            own[row(p, SCALE, i)], b.controls[run].length = scale, policy.FIRST
    stopping.begin(b.controls[run], p.tol, judged_value(p, own), slope, extent)
    restart(b, p, own, run)


@merged
def measures(b: Any, p: Any, own: Any, run: int) -> Any:
    """The maxima of `stopping.measure`."""
    small = stopping.negligible(b.controls[run], p.tol)
    slope = extent = moved = secant = 0.0
    for i in range(size(p)):
        x, g, best_x, best_g, _ = pair(b, p, own, run, i)
        terms = stopping.measure(x, g, best_x, best_g, small)
        slope, extent = most(slope, terms[0]), most(extent, terms[1])
        moved, secant = most(moved, terms[2]), most(secant, terms[3])
    return slope, extent, moved, secant


@merged
def review_fixed(b: Any, p: Any, own: Any, run: int, blocked: bool) -> None:
    c = b.controls[run]
    slope, extent, moved, secant = 0.0, 0.0, math.inf, math.inf
    for i in range(size(p)):
        x = own[row(p, X, i)]
        slope = most(slope, abs(judged(p, b.box, i, x, own[row(p, G, i)])))
        extent = most(extent, abs(x))
    if slope <= p.tol * c.first_slope:
        slope, extent, moved, secant = measures(b, p, own, run)
    slope = math.nan if blocked else slope
    stopping.judge_fixed(c, p.tol, judged_value(p, own), slope, extent, moved, secant)
    keep(b, p, own, run)


@merged
def pair(b: Any, p: Any, own: Any, run: int, i: int) -> tuple[Any, Any, Any, Any, Any]:
    """Variable i's x, g, best x, best g and scale."""
    x, best_x = own[row(p, X, i)], b.x[run, i]
    g, best_g = (
        judged(p, b.box, i, x, own[row(p, G, i)]),
        judged(p, b.box, i, best_x, b.jac[run, i]),
    )
    return x, g, best_x, best_g, own[row(p, SCALE, i)] if AUTOMATIC else 1.0


@merged
def slide(b: Any, p: Any, own: Any, run: int, swing: float) -> None:
    square = cross = jumps = 0.0
    for i in range(size(p)):
        _, g, _, best_g, scale = pair(b, p, own, run, i)
        side, jump = policy.sides(g, best_g, scale, swing)
        square, cross, jumps = square + side * side, cross + side * jump, jumps + jump * jump
    u, v = policy.along_kink(b.controls[run], square, cross, jumps)
    b.tallies[run].known = not u
    for i in range(size(p) if u else 0):
        x, g, _, best_g, scale = pair(b, p, own, run, i)
        side, jump = policy.sides(g, best_g, scale, swing)
        own[row(p, X, i)] = inside(b.box, i, x - (u * side + v * jump) * scale)


@merged
def review_automatic(b: Any, p: Any, own: Any, run: int, steps: int) -> None:
    c = b.controls[run]
    shift = swing = best_slope = climb = 0.0
    for i in range(size(p)):
        terms = policy.compare(*pair(b, p, own, run, i))
        shift, swing = most(shift, terms[0]), most(swing, terms[1])
        best_slope, climb = most(best_slope, terms[2]), climb + terms[3]
    maxima = measures(b, p, own, run) + (shift, swing, best_slope, climb)  # noqa: RUF005
    verdict = policy.judge(c, p.tol, steps, judged_value(p, own), *maxima)
    if verdict == policy.KEEP:
        leaps = c.leap != 0 and c.status == stopping.RUNNING
        b.tallies[run].known, b.fun[run] = not leaps, own[F]
        for i in range(size(p)):
            x = own[row(p, X, i)]
            if leaps:
                own[row(p, X, i)] = inside(b.box, i, x + c.leap * (x - b.x[run, i]))
            b.x[run, i], b.jac[run, i] = x, own[row(p, G, i)]
    elif verdict == policy.CARRY_ON:
        slide(b, p, own, run, swing)
    else:
        for i in range(size(p)):
            if verdict == policy.REFRESH:
                own[row(p, SCALE, i)] = stopping.size(b.x[run, i])
            elif 0 < shift < math.inf and 0 < swing < math.inf:
                own[row(p, SCALE, i)] = policy.rescale(*pair(b, p, own, run, i), shift, swing)
        restart(b, p, own, run)


@merged
def attend(b: Any, p: Any, own: Any, run: int, window: int) -> Any:
    """Count a lane's steps in a window of this length, and review it. Say whether it goes on."""
    c, tally, taken = b.controls[run], b.tallies[run], int(own[LAST])
    running = c.status == stopping.RUNNING
    blocked = running and taken < min(window, p.maxiter - tally.nit)
    tally.njev += max(0, taken + blocked - tally.known * p.reuses_looks)
    tally.nit += taken
    own[COUNT] += taken
    if blocked and AUTOMATIC:
        own[F] = math.nan
        for i in range(size(p)):
            own[row(p, G, i)] = math.nan
    elif taken or not tally.known:
        tally.nfev += 1
        tally.njev += 1
    tally.known = True

    due = running and (blocked or taken == window)
    if AUTOMATIC and due and tally.nit < p.maxiter:
        review_automatic(b, p, own, run, window)
        tally.nit += 1
        return True
    finite, moved = True, False
    for i in range(0 if due and not AUTOMATIC else size(p)):
        finite &= math.isfinite(own[row(p, G, i)])
        moved |= own[row(p, X, i)] != b.x[run, i]
    if AUTOMATIC:
        if finite and judged_value(p, own) <= c.best:
            keep(b, p, own, run)
    elif due or (running and moved):
        review_fixed(b, p, own, run, blocked)
        if due and c.status == stopping.RUNNING:
            return True
    if c.status == stopping.RUNNING:
        c.status = stopping.OUT_OF_STEPS
    return False


@merged
def window_length(p: Any, index: int) -> int:
    return policy.window_length(index) if AUTOMATIC else stopping.fixed_window(index, p.tol)


@merged
def turn(b: Any, p: Any, chunk: Any, lanes: Any) -> None:
    """End a chunk's window and open the next. Window -1 has no steps, and begins the runs."""
    for lane in range(chunk.active if chunk.window < 0 else 0):
        own = lane_at(lanes, lane)
        for i in range(size(p)):
            own[row(p, X, i)] = b.x[int(own[RUN]), i]
    call(p.look, (np.int64(lanes.ctypes.data), chunk.active, p.inputs))

    ended, coming = window_length(p, chunk.window), window_length(p, chunk.window + 1)
    chunk.before += chunk.done
    for lane in range(chunk.active - 1, -1, -1):
        own = lane_at(lanes, lane)
        run = numba.uint64(own[RUN])
        c, tally = b.controls[run], b.tallies[run]
        if chunk.window < 0:
            begin(b, p, own, run)
            tally.nfev = tally.njev = tally.known = 1
        elif not attend(b, p, own, run, ended):
            # The last lane moves into the gap, so that those at work stay side by side.
            chunk.active -= 1
            swap(lanes, lane, chunk.active)
            continue
        own[LAST] = min(coming, p.maxiter - tally.nit) if c.status == stopping.RUNNING else 0
        for i in range(size(p) * AUTOMATIC):
            own[row(p, RATE, i)] = c.length / p.unit
    chunk.window, chunk.moving, chunk.done = chunk.window + 1, chunk.active, 0


@merged
def park(p: Any, chunk: Any, lanes: Any, blocked: bool) -> int:
    """Set aside the lanes whose window is over, and return the step at which the next one's is.

    That costs less than masking them in each step.
    """
    soonest = math.inf
    for lane in range(chunk.moving - 1, -1, -1):
        own = lane_at(lanes, lane)
        for i in range(size(p) * blocked):
            if not math.isfinite(own[row(p, G, i)]):
                own[LAST] = chunk.done
        if own[LAST] > chunk.done:
            soonest = min(soonest, own[LAST])
            continue
        chunk.moving -= 1
        swap(lanes, lane, chunk.moving)
    return int(soonest) if chunk.moving else 0


@entry(numba.void(*map(numba.typeof, (example(), Plan(), 0, 0, 0, 0))), nogil=True, _nrt=False)
def proceed(b: Any, p: Any, span: int, threads: int, thread: int, _: int) -> None:
    """Take `span` more steps in each of this thread's chunks."""
    memo = np.int64(b.memos[thread].ctypes.data)
    for index in range(thread, len(b.chunks), threads):
        chunk, lanes, left, blocked = b.chunks[index], b.lanes[index], span, False
        while chunk.active and left:
            last = min(park(p, chunk, lanes, blocked), chunk.done + left)
            blocked = False
            if not chunk.moving:
                turn(b, p, chunk, lanes)
                continue
            place = (np.int64(lanes.ctypes.data), chunk.moving, chunk.done, last, chunk.before)
            reached = call(p.advance, place + (p.inputs, p.rates, memo))  # noqa: RUF005
            chunk.done, left, blocked = reached, left - (reached - chunk.done), reached < last
