import os
import pty
import subprocess
import sys

import pytest

from osdc.cli import terminal
from osdc.model import progress
from osdc.model.errors import OsdcError


def on_a_terminal(code, typed=b""):
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    program = [sys.executable, "-c", f"from osdc.cli.terminal import *\n{code}"]
    env = {**os.environ, "TERM": "xterm"}
    result = subprocess.run(
        program, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=env, check=True
    )
    screen = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    return result.stdout.decode(), screen


def test_a_question_is_asked_on_a_terminal():
    answer, screen = on_a_terminal("print(offer('Go on?', variables.SMOKE))", b"y\n")
    assert answer.strip() == "True"
    assert "Go on?" in screen


def test_progress_is_a_bar_on_a_terminal_and_a_few_lines_elsewhere(capsys):
    assert "100%" in on_a_terminal("with Terminal().counting('work', 1) as step: step()")[1]
    with progress.counting("work", 95) as step:
        for _ in range(95):
            step()
    lines = capsys.readouterr().err.splitlines()
    assert (len(lines), lines[-1]) == (10, "work: 95/95")


def test_without_a_terminal_a_question_names_its_variable(monkeypatch):
    with pytest.raises(OsdcError, match="set OSDC_CONFIRM=yes"):
        terminal.confirm("Go on?")
    monkeypatch.setenv("OSDC_CONFIRM", "maybe")
    with pytest.raises(OsdcError, match="yes, no or ask"):
        terminal.confirm("Go on?")


def test_an_agent_hears_only_warnings(monkeypatch, capsys):
    monkeypatch.setenv("AGENT_ENVIRONMENT", "true")
    progress.say("chatter")
    progress.warn("trouble")
    assert capsys.readouterr().err == "warning: trouble\n"
