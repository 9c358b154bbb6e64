"""What docs/architecture.md promises a reader of the source."""

import ast
import re
from collections import Counter

from tests.support import ROOT

PACKAGE = ROOT / "streamnb"
MODULES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
CLASSES = [
    (path, node) for path, tree in MODULES.items() for node in tree.body if isinstance(node, ast.ClassDef)
]


def test_the_modules_that_the_page_names_exist():
    pages = ("architecture.md", "how-to/extend.md", "stored-format.md")
    named = re.findall(r"`([\w/]+\.py)`", "".join((ROOT / "docs" / page).read_text() for page in pages))
    assert len(named) > 20
    assert [name for name in named if not (PACKAGE / name).exists() and not (ROOT / name).exists()] == []


def test_every_module_and_class_says_what_it_is():
    assert [str(path) for path, tree in MODULES.items() if not ast.get_docstring(tree)] == []
    assert [f"{path}: {node.name}" for path, node in CLASSES if not ast.get_docstring(node)] == []


def test_no_two_classes_share_a_name():
    assert [name for name, count in Counter(node.name for _, node in CLASSES).items() if count > 1] == []
