"""The loops that take steps: `minimize`, `sweeps` of it, and `optimizer` for a loop of your own.

`minimize` runs in `loop` or in `compiled`. Both follow `policy` for the rate and `stopping` for the
end, and `saving` lets a run resume.
"""
