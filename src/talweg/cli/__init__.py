"""The `talweg` command. Each subcommand is one file, and loads what it needs only when it runs."""

import atexit
import gc
import io
import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from talweg import __version__
from talweg.cli.compare import compare
from talweg.cli.explore import explore
from talweg.cli.methods import methods
from talweg.cli.plot import plot
from talweg.cli.run import run
from talweg.cli.sweep import sweep
from talweg.objectives.errors import one_line

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # Help shows formulas, whose brackets aren't markup.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run)
app.command()(compare)
app.command()(plot)
app.command()(sweep)
app.command()(explore)
app.command()(methods)

# -m, -madam and -oout.csv are options. -x^2, -min(x, y) and -1,2 are not.
_OPTION = re.compile(r"--.*|-[a-w]|-m[A-Za-z]+(:.*)?|-o.*\.[A-Za-z]+")


@app.callback(invoke_without_command=True)
def _talweg(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Minimise a formula by gradient descent, and see how each method gets there.

    Try: talweg run "(x - 2)^2" --start 4
    """
    if version or not context.invoked_subcommand:
        typer.echo(f"talweg {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and exit with its status. Bad input gets one sentence, and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every pipe can carry θ.
    if arguments is None:  # The process is ours, and most objects in it are libraries' own.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)  # Collecting them on the way out only keeps the user waiting.
    try:
        words = _with_minus_signs_kept(sys.argv[1:] if arguments is None else arguments)
        program: Any = typer.main.get_command(app)
        if words and words[0] in program.commands:
            _check_once_each(program.commands[words[0]], words)
        sys.exit(program.main(words, "talweg", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = error.format_message()
        advice = "; put a formula in quotes, and join a point's numbers with commas"
        _fail(message + advice if "extra argument" in message else message)
    except (ValueError, TypeError, OSError) as error:
        _fail(str(error))
    except MemoryError:
        _fail("this needs more memory than there is; ask for fewer steps")


def _with_minus_signs_kept(arguments: Sequence[str]) -> list[str]:
    """Put a space before a formula that starts with a minus, or it would be taken for an option."""
    return [
        f" {word}"
        if word.startswith("-") and not _OPTION.fullmatch(word) and before not in ("-o", "--output")
        else word
        for before, word in zip(["", *arguments], arguments, strict=False)
    ]


def _check_once_each(command: Any, words: Sequence[str]) -> None:
    """Typer would keep the last of two values, and drop the first without a word."""
    given = Counter(word.partition("=")[0] for word in words)
    for option in command.params:
        if not option.multiple and sum(given[name] for name in option.opts if name[0] == "-") > 1:
            advice = ", with commas between the variables" * (option.name in ("start", "bounds"))
            raise ValueError(f"{option.opts[-1]} is given more than once; give it once{advice}")


def _fail(message: str) -> NoReturn:
    print(f"talweg: {one_line(message)}", file=sys.stderr)
    sys.exit(2)
