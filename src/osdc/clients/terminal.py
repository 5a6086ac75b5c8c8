"""The person at the terminal: notices, questions and progress, all on standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from osdc.model.errors import OsdcError

_PLAIN_PROGRESS_LINES = 10


def quiet() -> bool:
    """Tell whether `AGENT_ENVIRONMENT` asks for warnings and failures only."""
    return os.environ.get("AGENT_ENVIRONMENT", "").lower() in {"1", "true", "yes"}


def paint(text: str, colour: str) -> str:
    """Colour text, unless asked not to. Click strips the colour where there is no terminal."""
    return text if os.environ.get("NO_COLOR") or quiet() else click.style(text, fg=colour)


def say(message: str) -> None:
    """Tell the user what is happening."""
    if not quiet():
        click.echo(message, err=True)


def show(message: str) -> None:
    """Tell the user something that they must see, such as what a question is about."""
    click.echo(message, err=True)


def warn(message: str) -> None:
    click.echo(f"{paint('warning', 'yellow')}: {message}", err=True)


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def preset_answer(variable: str, default: str = "ask") -> str:
    """Return `yes`, `no` or `ask` from an environment variable."""
    answer = os.environ.get(variable, "").strip().lower() or default
    if answer not in {"yes", "no", "ask"}:
        raise OsdcError(f"{variable} is {answer!r}; set it to yes, no or ask")
    return answer


def preset_number(variable: str, default: int, least: int = 0) -> int:
    written = os.environ.get(variable, "").strip() or str(default)
    if not written.isdecimal() or int(written) < least:
        raise OsdcError(f"{variable} is {written!r}; set it to a whole number of at least {least}")
    return int(written)


def confirm(question: str, variable: str = "OSDC_CONFIRM") -> bool:
    """Ask a yes-or-no question that `variable` can answer beforehand."""
    answer = preset_answer(variable)
    if answer != "ask":
        return answer == "yes"
    if not interactive():
        raise OsdcError(f"no terminal to answer {question!r}; set {variable}=yes or {variable}=no")
    return click.confirm(question, default=False, err=True)


def offer(question: str, variable: str) -> bool:
    """Ask about an extra. A script that never mentions it goes without."""
    if os.environ.get(variable) or interactive():
        return confirm(question, variable)
    say(f"{question} Taken as no, with no terminal and {variable} unset.")
    return False


def require_confirmation(question: str, variable: str = "OSDC_CONFIRM") -> None:
    """Stop unless the user agrees."""
    if not confirm(question, variable):
        raise OsdcError(f"not confirmed: {question}")


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `total` units of work.

    A terminal gets a bar, and anything else a few plain lines.
    """
    if sys.stderr.isatty() and not quiet():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)
        return

    done = 0
    stride = max(1, -(-total // _PLAIN_PROGRESS_LINES))

    def advance() -> None:
        nonlocal done
        done += 1
        if done % stride == 0 or done == total:
            say(f"{label}: {done}/{total}")

    yield advance
