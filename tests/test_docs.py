import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from lit_pretrain import cli, shorthand

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# These are subclassed, and not configured.
BASES = {
    "RBM",
    "Units",
    "Preprocessing",
    "Rule",
    "GradientRule",
    "ClosedFormRule",
    "Stage",
    "Classifier",
    "DataModule",
    "Dataset",
    "Examples",
    "Rival",
}


def words(*pages):
    return set(
        re.findall(r"[\w-]+", "".join(PAGES[page].read_text(encoding="utf-8") for page in pages))
    )


@pytest.mark.parametrize(
    "package", ["layers", "rules", "modules", "callbacks", "datamodules", "rivals", "sklearn"]
)
def test_the_reference_has_every_public_class_and_setting(package):
    module, documented = import_module(f"lit_pretrain.{package}"), words("reference.md")
    for name in set(module.__all__) - BASES:
        if (
            inspect.isclass(kind := getattr(module, name))
            and "__init__" in dir(kind)
            and kind.__module__ != "builtins"
        ):
            settings = set(inspect.signature(kind.__init__).parameters) - {"self", "args", "kwargs"}
            assert not ({name} | settings) - documented, name


def test_every_command_and_flag_for_own_data_is_documented():
    assert not set(cli.SUMMARIES) - words("reference.md")
    assert (
        not set(shorthand.FLAGS)
        - {"--unlabelled", "--image_size", "--missing_labels"}
        - words("own-data.md")
    )


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")
    ):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], anchor
