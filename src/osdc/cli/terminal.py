"""The person at the terminal: notices, questions and progress, all on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from osdc.clients import variables
from osdc.clients.variables import Variable
from osdc.model import progress
from osdc.model.errors import OsdcError

_PLAIN_PROGRESS_LINES = 10


def quiet() -> bool:
    """Tell whether `AGENT_ENVIRONMENT` asks for warnings and failures only."""
    return variables.AGENT_ENVIRONMENT.text.lower() in {"1", "true", "yes"}


def paint(text: str, colour: str) -> str:
    """Colour text, unless asked not to. Click strips the colour where there is no terminal."""
    return text if variables.NO_COLOR.text or quiet() else click.style(text, fg=colour)


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(question: str, variable: Variable = variables.CONFIRM) -> bool:
    """Ask a yes-or-no question that `variable` can answer beforehand."""
    answer, name = variable.answer(), variable.name
    if answer != "ask":
        return answer == "yes"
    if not interactive():
        raise OsdcError(f"no terminal to answer {question!r}; set {name}=yes or {name}=no")
    return click.confirm(question, default=False, err=True)


def offer(question: str, variable: Variable) -> bool:
    """Ask about an extra. A script that never mentions it goes without."""
    if variable.text or interactive():
        return ask(question, variable)
    progress.say(f"{question} Taken as no, with no terminal and {variable.name} unset.")
    return False


def confirm(question: str) -> None:
    """Stop unless the user agrees."""
    if not ask(question):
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
