"""The manual's examples run, its links lead somewhere, and it names every option."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from blockmatch_cli.main import app, main

import blockmatch as bm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("blockmatch "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@every_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []


def test_every_option_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    options = {each for command in typer.main.get_command(app).commands.values() for each in command.params}
    flags = {each.opts[0] for each in options if each.opts[0].startswith("--")}
    documented = set(re.findall(r"--[\w-]+|(?<=`)\w+(?=`)", manual))
    assert [flag for flag in flags if not {flag, flag[2:].replace("-", "_")} & documented] == []


@pytest.mark.parametrize("name", [name for name in bm.__all__ if inspect.isfunction(getattr(bm, name))])
def test_each_public_function_has_an_example_that_runs(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        getattr(bm, name).__doc__, {"bm": bm, "np": np}, name, "", 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
