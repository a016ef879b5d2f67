"""The examples in the README, the docs and the docstrings."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import batchgemm as bg

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(host, page):
    source = "\n".join(EXAMPLE.findall(page.read_text()))
    for framework in re.findall(r"^import (torch|jax)$", source, re.MULTILINE):
        pytest.importorskip(framework)
    assert "assert" in source  # each page checks its own results
    exec(compile(source, str(page), "exec"), {"__name__": "__main__"})


PUBLIC = {name: getattr(module, name) for module in (bg, bg.linalg) for name in module.__all__ if "LinAlg" not in name}


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if ">>>" in (item.__doc__ or "")])
def test_the_docstring_example(host, name):
    names = {**PUBLIC, "np": np}
    (test, *_) = doctest.DocTestFinder(recurse=False).find(PUBLIC[name], globs=names)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert (failed, attempted > 0) == (0, True)


def test_the_reference_is_that_of_the_docstrings():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text() == made, "run: python docs/make_reference.py > docs/reference.md"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/]+\.\w+)?(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
