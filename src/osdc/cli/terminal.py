"""The person at the terminal: notices, questions and progress, all on standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from osdc.clients.variables import preset_answer
from osdc.model import progress
from osdc.model.errors import OsdcError

_PLAIN_PROGRESS_LINES = 10


def quiet() -> bool:
    """Tell whether `AGENT_ENVIRONMENT` asks for warnings and failures only."""
    return os.environ.get("AGENT_ENVIRONMENT", "").lower() in {"1", "true", "yes"}


def paint(text: str, colour: str) -> str:
    """Colour text, unless asked not to. Click strips the colour where there is no terminal."""
    return text if os.environ.get("NO_COLOR") or quiet() else click.style(text, fg=colour)


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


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
    progress.say(f"{question} Taken as no, with no terminal and {variable} unset.")
    return False


def require_confirmation(question: str, variable: str = "OSDC_CONFIRM") -> None:
    """Stop unless the user agrees."""
    if not confirm(question, variable):
        raise OsdcError(f"not confirmed: {question}")


class Terminal(progress.Listener):
    def say(self, message: str) -> None:
        if not quiet():
            self.show(message)

    def show(self, message: str) -> None:
        click.echo(message, err=True)

    def warn(self, message: str) -> None:
        self.show(f"{paint('warning', 'yellow')}: {message}")

    @contextmanager
    def counting(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """A terminal gets a bar, and anything else a few plain lines."""
        if sys.stderr.isatty() and not quiet():
            with click.progressbar(length=total, label=label, file=sys.stderr) as bar:
                yield lambda: bar.update(1)
            return

        done = 0
        stride = max(1, -(-total // _PLAIN_PROGRESS_LINES))

        def advance() -> None:
            nonlocal done
            done += 1
            if done % stride == 0 or done == total:
                self.say(f"{label}: {done}/{total}")

        yield advance
