"""The demonstration, the examples in the docs, and the layers."""

import ast
import re
import runpy
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import jaxcv

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]
LAYERS = """core programs linalg design splits metrics linear models engine inputs reductions
results saving workflows sklearn"""


def test_the_demonstration(capsys):
    runpy.run_module("jaxcv", run_name="__main__")
    printed = capsys.readouterr().out
    assert re.findall(r"(\w+) on 215 rows", printed) == ["Ridge", "Lasso"]
    assert all(4 < float(error) < 8 for error in re.findall(r"([\d.]+) ±", printed))
    assert "edge" not in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/data", tmp_path / "tests/data")
    script = tmp_path / "example.py"
    script.write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)), "utf-8"
    )
    assert "jaxcv" in runpy.run_path(str(script))


def imports():
    """For each module, the modules of jaxcv that it imports at its top level."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("jaxcv/*/**/*.py")
    }
    return {
        name: {
            whole if (whole := f"{node.module}.{alias.name}") in paths else node.module
            for node in ast.parse(path.read_text("utf-8")).body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxcv")
            for alias in node.names
        }
        for name, path in paths.items()
    }


def test_imports_point_down_the_layers():
    order = LAYERS.split()
    pairs = {(a.split(".")[1], b.split(".")[1]) for a, used in imports().items() for b in used}
    assert ("linear", "design") in pairs
    assert [(a, b) for a, b in pairs if order.index(b) > order.index(a)] == []


def test_imports_form_no_circle():
    order = list(TopologicalSorter(imports()).static_order())
    assert order.index("jaxcv.linear.penalty") < order.index("jaxcv.linear.path.driver")


def test_optional_packages_are_imported_only_on_use():
    script = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "pandas", "polars", "sklearn"]))
import jaxcv
result = jaxcv.resample(jaxcv.Ridge(), [[0], [1], [3], [4]], [0, 2, 3, 5], 2, [1])
for use in (result.plot, result.to_frame, lambda: jaxcv.sklearn):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert re.findall(r'pip install "?([a-z-]+)', printed) == [
        "matplotlib",
        "pandas",
        "scikit-learn",
    ]


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"::: jaxcv\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(jaxcv.__all__)
