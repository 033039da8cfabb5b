"""The docstrings' examples are right, and each page's samples run in a fresh process."""

import ast
import doctest
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxinterp

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """The page's samples on their own line numbers, so that a traceback points into the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for sample in SAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, sample.start(1)) - script.count("\n")) + sample[1]
    return script


def imported_packages(script):
    for node in ast.walk(ast.parse(script)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if script_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_run(page, tmp_path):
    script = script_of(page)
    for package in imported_packages(script):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    path = tmp_path / f"{page.stem}_samples.py"
    path.write_text(script, encoding="utf-8")
    run = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("name", jaxinterp.__all__)
def test_a_docstring_has_an_example_that_is_right(name):
    text = getattr(jaxinterp, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
