"""Every command and snippet in the README and docs/, taken from the pages and run in each page's order.

A page starts in a folder with the files of `icltune demo --out .` and a logger's `log.csv`. Where it does not speak
of the demo, `move.csv` is the reader's own, and gentle. Not run in full:

- Benchmarks, `emulate` and commands with `--port` have their options parsed, and trainings their settings too.
- An exported script, which needs a port, is asked for its options. In Python, `connect` gives an emulated rig.
- What installs, builds or copies must name only files and extras that exist.
- C is compiled against exported headers, with the firmware's own names declared for it.
- A command within a sentence may have placeholders, so only its name and flags are looked up.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import takewhile
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import icl_core
from icl_core.cli.main import bench, cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
INSTALLERS = {"pip", "sudo", "cp", "bash", "source"}
C_WORDS = {"if", "else", "for", "while", "do", "break", "continue", "return", "sizeof", "static", "const", "volatile"}
C_WORDS |= {"void", "bool", "true", "false", "char", "int", "long", "unsigned", "float", "double", "struct"}


def icltune(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"icltune {shlex.join(arguments)}\n{result.output}"


def find_command(words):
    """The command that the first words name, and the other words."""
    command = cli
    while isinstance(command, click.Group) and words and words[0][0].islower():
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
        assert command is not None, "no such command"
    return command, list(words)


def run_icltune(arguments):
    if arguments[0] == "train":
        icltune(*arguments, "--show-config")
    elif arguments[0] in ("bench", "emulate") or "--port" in arguments:
        command, options = find_command(arguments)
        try:
            command.make_context(command.name, options)
        except click.BadParameter as error:
            if isinstance(error, click.MissingParameter) or not isinstance(error.param.type, click.Path):
                raise
    else:
        icltune(*arguments)


def check_installer(words):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    for word in words:
        if word.startswith(("packaging/", "resources/", ".ci/")):
            assert (ROOT / word).exists()
        if wanted := re.fullmatch(r"\.\[(.*)\]", word):
            assert set(wanted[1].split(",")) <= set(extras)


def run_command(words):
    match words:
        case ["icltune", *arguments]:
            run_icltune(arguments)
        case ["torchrun", *arguments]:
            run_command(arguments[arguments.index("icltune") :])
        case ["python", "packaging/launch.py", first, *arguments] if first != "test":
            run_icltune([first, *arguments])
        case ["python", script, *arguments] if Path(script).exists():
            usage = subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True, check=True)
            assert all(flag in usage.stdout for flag in arguments if flag.startswith("--"))
        case ["python", script, *_] if script == "-m" or script.startswith("packaging/"):
            check_installer(words)
        case _:
            assert words[0] in INSTALLERS, f"no rule for {words}"
            check_installer(words)


def run_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        for command in line.split("&&"):
            if words := shlex.split(command, comments=True):
                run_command(words)


def run_toml(text):
    """Its first line is a comment with the file's name and the command that reads it."""
    name, command = text.splitlines()[0].removeprefix("# ").split(": ")
    Path(name).write_text(text, encoding="utf-8")
    run_shell(command)


def compile_c(text):
    if (compiler := shutil.which("cc")) is None:
        return
    icltune("predict", "--prompt", "chirp.csv", "--target", "move.csv", "--out", "ff.h")
    icltune("export", "--coefficients", "--prompt", "chirp.csv", "--out", "axis.h")
    code = re.sub(r"//.*|/\*(?s:.*?)\*/|^#include.*", "", text, flags=re.M)
    names = dict(re.findall(r"(?<![.\w])(?!icl_)([a-z]\w*)\b(?<!_t)(\(?)", code))
    own = "".join(f"float {name}{'()' * bool(call)};" for name, call in names.items() if name not in C_WORDS)
    program = f'#include "ff.h"\n#include "axis.h"\nvoid snippet(void) {{ {own} {{\n{code}}} }}\n'
    Path("snippet.c").write_text(program, encoding="utf-8")
    flags = ["-std=c99", "-fsyntax-only", "-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
    result = subprocess.run([compiler, *flags, "snippet.c"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    icltune("demo", "--out", str(folder))
    chirp = icl_core.load_capture(folder / "chirp.csv")
    columns = np.column_stack([1e3 * chirp.time_s, chirp.velocity_rad_s * 30 / np.pi, chirp.iq_a])
    np.savetxt(folder / "log.csv", columns, "%.3f", ";", header="tick;speed;Iq [A]", comments="")
    return folder


@pytest.fixture(autouse=True)
def _with_the_apps_benchmarks(monkeypatch):
    monkeypatch.setitem(bench.modules, "app", "icl_app.measuring.command")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_a_pages_blocks_run_as_printed(page, readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "work"))
    monkeypatch.setattr(icl_core, "connect", lambda port: icl_core.connect_emulated("bldc"))
    if "demo" not in page.read_text("utf-8"):
        icl_core.save_profile("move.csv", icl_core.Ramp(20.0, ramp_s=0.3, hold_s=0.3).profile(250))
    variables = {}
    runners = {
        "sh": run_shell,
        "python": lambda text: exec(compile(text, page.name, "exec"), variables),
        "toml": run_toml,
        "c": compile_c,
    }
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language not in ("", "text", "json"):
            runners[language](text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_within_sentences_exist(page):
    for quoted in re.findall(r"`((?:icltune|python|pip|bash) [^`]+)`", BLOCK.sub("", page.read_text("utf-8"))):
        program, *words = quoted.split()
        if program != "icltune":
            check_installer(words)
            continue
        command, _ = find_command(list(takewhile(lambda word: re.fullmatch(r"[a-z][a-z-]*", word), words)))
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= {*flags, "--help"}, quoted


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8")))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(PAGES[0])}


def test_the_source_names_only_pages_that_exist():
    for folder in ("icl_core", "app", "packaging"):
        for source in (ROOT / folder).rglob("*.py"):
            for name in re.findall(r"docs/[\w-]+\.md", source.read_text("utf-8")):
                assert (ROOT / name).exists(), source


def test_every_public_name_is_listed():
    listed = set(re.findall(r"\w+", (ROOT / "docs/cli.md").read_text("utf-8")))
    assert {name.replace("save_", "load_") for name in icl_core.__all__} <= listed
