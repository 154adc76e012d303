"""What import-linter cannot see of the layout."""

import ast
import re
from pathlib import Path

import pytest

from holdsup._sources.files import PACKAGE, source_digest

ROOT = Path(__file__).parents[1]
OTHER_LIBRARIES = {"_DYNAMIC_CLASS_TRACKER_BY_ID", "_getframe", "_replace"}


def test_torchs_private_interfaces_are_used_in_one_module():
    """A private name that holdsup reads and never defines is someone else's."""
    nodes = [
        (path.name, node)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    ]
    ours = {getattr(node, "name", None) for _, node in nodes if isinstance(node, ast.FunctionDef)}
    for _, node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            ours.add(getattr(node, "attr", None) or getattr(node, "id", None))
    users = set()
    for file, node in nodes:
        if isinstance(node, ast.Attribute) and re.match("_[a-zA-Z]", node.attr):
            users |= {file} if node.attr not in ours | OTHER_LIBRARIES else set()
        elif isinstance(node, ast.Import | ast.ImportFrom):
            users |= {file} if re.search(r"torch\S*(\.| import )_", ast.unparse(node)) else set()
    assert users == {"torch_private.py"}


def test_a_source_that_has_moved_is_an_error_and_not_an_unchanged_digest():
    assert source_digest("_api") != source_digest("_api", "_stats.py")
    with pytest.raises(FileNotFoundError):
        source_digest("_api", "_training")


def test_the_map_of_the_code_names_every_package_and_only_what_exists():
    page = (ROOT / "docs" / "code.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w/]+(?:\.py|\.html|/))`", page))
    assert [name for name in named if not any((r / name).exists() for r in (PACKAGE, ROOT))] == []
    parts = {p.name + "/" * p.is_dir() for p in PACKAGE.iterdir() if not p.name.startswith("__")}
    assert parts - named == {"py.typed"}
