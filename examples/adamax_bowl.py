"""AdaMax on x² + y² from a random start in [−1, 1]²: the README's command, in Python."""

import talweg as tw


def descend():
    rule = tw.AdaMax(lr=0.02, beta1=0.8, beta2=0.99)
    return tw.minimize(
        "x^2 + y^2", None, rule, bounds=(-1, 1), maxiter=60, tol=0, seed=0, history=True
    )


if __name__ == "__main__":
    history = descend().history
    for step, ((x, y), f) in enumerate(zip(history.x, history.fun, strict=True)):
        print(f"{step:2}  x = {x:8.5f}  y = {y:8.5f}  f = {f:.3g}")
