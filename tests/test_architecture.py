"""The rules of docs/architecture.md, held against the source."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT).as_posix().removeprefix("lit_pretrain/"): ast.parse(path.read_bytes())
    for folder in ("lit_pretrain", "callbacks", "datamodules")
    for path in (ROOT / folder).rglob("*.py")
}
# Each may import only what comes after it.
PACKAGES = """__main__ __init__ cli study sklearn training settings rivals callbacks modules
    datamodules runtime testing generative runs inputs rules transforms pictures metrics layers
    configs noise logs wording errors""".split()  # noqa: SIM905
STUDY = """__init__ api suggestion trial command finished conduct report analysis execution planning
    design""".split()  # noqa: SIM905

RBM_CODE = ("layers/rbm/", "rules/rbm/", "generative/")
# These choose an RBM for the user, and so must name its units.
CHOOSE_AN_RBM = ("sklearn.py", "study/design/own_networks.py")
RBM_WORDS = re.compile(r"(?<!set_)visible|energy|^(folded|hidden|hidden_bias|RBM)$")


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(("package", "order"), [("", PACKAGES), ("study/", STUDY)])
def test_imports_run_one_way(package, order):
    prefix, against = f"lit_pretrain/{package}".replace("/", "."), set()
    for file in (file for file in SOURCES if file.startswith(package)):
        own = re.split("[/.]", file.removeprefix(package))[0]
        for name in (name for name in imports(SOURCES[file]) if name.startswith(prefix)):
            if name.removeprefix(prefix).partition(".")[0] not in order[order.index(own) :]:
                against.add((file, name))
    assert not against


def test_only_the_rbms_own_code_knows_of_visible_units_energies_or_folding():
    knowing = set()
    for file, tree in SOURCES.items():
        for node in ast.walk(tree):
            word = getattr(node, "attr", None) or getattr(node, "id", "")
            is_folding = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "fold"
            if RBM_WORDS.search(word) or is_folding:
                knowing.add((file, word))
    assert any(file == "layers/rbm/rbm.py" for file, _ in knowing)
    knowing.remove(("modules/layer_plan.py", "visible_bias"))  # A setting, which it hands on.
    assert not {found for found in knowing if not found[0].startswith(RBM_CODE + CHOOSE_AN_RBM)}


def test_lightnings_private_names_are_used_in_one_file():
    users = set()
    for file, tree in SOURCES.items():
        if any(re.match(r"(pytorch_lightning|lightning_fabric).*\._", n) for n in imports(tree)):
            users.add(file)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                is_private = re.search(
                    r"(trainer|strategy|loop)\._[a-z]|\._trainer$", ast.unparse(node)
                )
                users |= {file} if is_private or node.attr in ("fit_loop", "epoch_loop") else set()
    assert users == {"runtime/lightning_internals.py"}
