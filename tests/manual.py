"""Follows a page of the manual as a reader would, on stand-ins for the files that it names."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path

import typer

from pleura.apps.command import app
from pleura.recipes.registry import make_recipes, parse_settings

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands

# Added to a command that holds the word, to make it quick and fit the stand-ins.
QUICKER = {
    "evaluate": "--set calibrate=false --set rows=84 --set columns=84 --set max_features=5",
    "train": "--set calibrate=false",
    "validate": "--merge viral=tuberculosis --merge bacterial=streptococcus",
    "adapt": "--merge viral=tuberculosis --merge bacterial=streptococcus",
}
# These need Telegram, a scheduler or PyTorch, so only their options are checked.
NOT_RUN = {"bot", "--cluster", "train-segmenter", "wavelet-cnn"}
CLIENTS = ("curl", "echoscu", "dcmsend", "dsrdump")
ASSIGNMENT = re.compile(r"(export )?\w+=")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell_lines(text):
    lines = "".join(blocks(text, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if shlex.split(line, comments=True)]


def check_pleura(name, *arguments):
    """Parse as the real command does, recipes and settings included."""
    given = COMMANDS[name].make_context(name, list(arguments)).params
    if recipes := given.get("recipe"):
        recipes = [recipes] if isinstance(recipes, str) else recipes
        make_recipes(recipes, parse_settings(given["settings"] or []))


def check_unrun(program, *arguments):
    if program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        assert arguments[0] == "install" and arguments[1][0] == "."
        extras = set(re.findall(r"\w+", arguments[1]))
        assert extras <= set(project["optional-dependencies"]), extras
    elif program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text(), arguments
    elif program == "dask":
        from distributed.cli import dask_scheduler, dask_worker

        command = {"scheduler": dask_scheduler, "worker": dask_worker}[arguments[0]].main
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word.split("=")[0] for word in arguments if word.startswith("--")} <= known
    else:
        assert (program, *arguments[:2]) == ("read", "-rs", "PLEURA_BOT_TOKEN"), (
            f"Nothing runs or checks `{program}`. Add it to tests/manual.py."
        )


class Reader(ExitStack):
    """A server starts when a client first calls it, and otherwise only its options are checked.

    It listens on a free loopback port, whatever address the page gives it.
    """

    def __init__(self, run, monkeypatch):
        super().__init__()
        self.run, self.monkeypatch, self.port = run, monkeypatch, None
        self.assignments, self.waiting = [], None

    def follow(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "pleura":
            self.pleura(*arguments)
        elif program == "cd":
            self.monkeypatch.chdir(*arguments)
        elif program == "export":
            name = arguments[0].split("=")[0]
            self.monkeypatch.setenv(name, self.shell(f'{line}\nprintf %s "${name}"'))
        elif ASSIGNMENT.match(line):
            assert len(shlex.split(line, comments=True)) == 1, "Export it on a line of its own."
            self.assignments.append(line)
        elif program in CLIENTS:
            self.client(program, line)
        else:
            check_unrun(program, *arguments)

    def pleura(self, name, *arguments):
        check_pleura(name, *arguments)
        words = [name, *arguments]
        if NOT_RUN & set(words):
            return
        if name in ("serve", "node", "label"):
            self.waiting = words
            return
        if name == "explain" and words[1].startswith("xray-"):  # Those refuse a synthetic film.
            words = [name, "films.pleura", words[2], *words[-2:]]
        done = self.run(*words, *" ".join(QUICKER.get(word, "") for word in words).split())
        assert done.status == 0, done.err

    def start(self, words):
        words += ["--host", "127.0.0.1", "--port", "0"]
        if words[0] == "node":
            words += ["--spool", f"spool-{self.port}"]
        server = subprocess.Popen(
            [sys.executable, "-m", "pleura", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.enter_context(server)
        self.callback(server.kill)
        said = ""
        for line in server.stdout:
            said += line
            if listening := re.search(r"(?:^http://127.0.0.1:|listening on .* port )(\d+)", line):
                self.port = listening[1]
                return
        raise AssertionError(said)

    def client(self, program, line):
        if not shutil.which(program):
            return
        if self.waiting:
            self.start(self.waiting)
            self.waiting = None
        for _ in range(1200 if program == "dsrdump" else 0):  # The node takes a moment to answer.
            if any(Path().glob("results/*-report.dcm")):
                break
            time.sleep(0.1)
        strict = 'curl() { command curl --fail-with-body --noproxy "*" "$@"; }'
        script = "\n".join([strict, *self.assignments, line])
        script = re.sub(r"https?://[^/\s]+", f"http://127.0.0.1:{self.port}", script)
        self.shell(re.sub(r"\S+ 11112", f"127.0.0.1 {self.port}", script))

    def shell(self, script):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-ec", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
