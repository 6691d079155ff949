"""Open a link, which may be mistyped or cut short, and keep every part of it that makes sense."""

import contextlib

from talweg.objectives.errors import quoted
from talweg.rules.methods import RULES
from talweg.views.explore.knobs import PACES, read_method
from talweg.views.explore.view import Query, read_view

_KEYS = ("f", "start", "steps", "m", "chosen", "view", "window", "grid", "eye")


def opened(link: Query, opening: Query) -> tuple[Query, str]:
    """The query to show for a link, and a sentence on what was left out of it, if anything."""
    link = link if "f" in link else opening | link
    try:
        return _checked(link), ""
    except ValueError:
        pass
    kept, problems = {"f": link["f"]}, []
    with contextlib.suppress(ValueError):  # Some functions have no usual start.
        kept = _checked({key: link[key] for key in ("f", "start") if key in link})
    try:
        read_view(kept)
    except ValueError:
        return opening, "The link's formula can't be drawn, so this is an example"
    # A schedule's settings are checked only once the schedule is known.
    for key in sorted(link, key=lambda key: key.count("-")):
        try:
            kept = _checked(kept | {key: link[key]})
        except ValueError as error:
            problems.append(str(error))
    more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
    return kept, f"Part of the link is left out: {problems[0]}{more}"


def _checked(query: Query) -> Query:
    """Unlike `read_view`, this reads every key, even those of methods that aren't ticked."""
    known, ticked = set(_KEYS), {method.name for method in read_view(query).methods}
    for name in RULES.keys() & {key.partition("-")[0] for key in query}:
        if name not in ticked:
            read_method(name, query, 1, lambda rule: 1.0)
        known |= {f"{name}-on", f"{name}-schedule"}
        for pace in PACES:
            method = read_method(name, {f"{name}-schedule": pace}, 1, lambda rule: 1.0)
            known |= {knob.key for knob in (*method.rate_knobs, *method.knobs)}
    if unknown := [key for key in query if key not in known]:
        raise ValueError(f"there is no setting {quoted(unknown[0][:40])}")
    return query
