import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from lit_pretrain import cli
from lit_pretrain.datamodules import DataModule
from lit_pretrain.settings import data_flags

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PACKAGES = (
    "layers",
    "rules",
    "transforms",
    "modules",
    "callbacks",
    "datamodules",
    "rivals",
    "sklearn",
)
# These are subclassed, and not configured. The page on extending has them.
BASES = {
    "Layer", "ModuleLayer", "RBM", "Units", "Preprocessing", "Rule", "UpdateRule", "SolvedRule",
    "GradientRule", "ClosedFormRule", "Transform", "StageModule", "DataModule", "Dataset",
    "Examples", "Rival",
}  # fmt: skip
REFERENCE = PAGES["reference.md"].read_text(encoding="utf-8")


def words(*pages):
    return set(
        re.findall(r"[\w-]+", "".join(PAGES[page].read_text(encoding="utf-8") for page in pages))
    )


def quoted(text):
    return set(re.findall(r"`(\w+)[`(]", text))


def faults_of(reference, package):
    """A class's settings stand in its own row or, if it has none, in its package's section."""
    module = import_module(f"lit_pretrain.{package}")
    section = reference.partition(f"`lit_pretrain.{package}`\n")[2].partition("\n## ")[0]
    cells = re.findall(r"(?m)^\| ((?:`[A-Z]\w+`,? )+)\|(.*)", section)
    rows = {name: row for names, row in cells for name in quoted(names)}
    faults = {f"{name} doesn't exist" for name in rows.keys() - set(module.__all__)}
    shared = set(inspect.signature(DataModule).parameters) & quoted(section)
    shared = shared if package == "datamodules" else set()
    for name in module.__all__:
        kind = getattr(module, name)
        is_elsewhere = (
            kind.__module__.startswith("lit_pretrain.transforms") and package == "modules"
        )
        if not inspect.isclass(kind) or is_elsewhere or name in BASES:
            continue
        settings = set(inspect.signature(kind.__init__).parameters) - {"self", "args", "kwargs"}
        settings -= shared
        lacking = ({name} - quoted(section)) | (settings - quoted(rows.get(name, section)))
        faults |= {f"{name} lacks {word}" for word in lacking}
    return faults


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_every_public_class_and_setting(package):
    assert not faults_of(REFERENCE, package)


@pytest.mark.parametrize(
    ("package", "old", "new", "fault"),
    [
        ("callbacks", "| `Monitor` | `every`, ", "| `Monitor` | ", "Monitor lacks every"),
        ("callbacks", "| `Cutoff` |", "| `Cutout` |", "Cutout doesn't exist"),
        ("modules", "`label_smoothing`", "", "Classifier lacks label_smoothing"),
        ("modules", "`frozen`", "", "FineTuner lacks frozen"),
    ],
)
def test_a_fault_in_the_reference_would_be_found(package, old, new, fault):
    assert fault in faults_of(REFERENCE.replace(old, new), package)


def test_the_page_on_extending_has_every_base_class():
    assert not BASES - words("extending.md")


def test_every_command_and_flag_for_own_data_is_documented():
    assert not set(cli.SUMMARIES) - words("reference.md")
    assert (
        not set(data_flags.FLAGS)
        - {"--unlabelled", "--image_size", "--missing_labels", "--label_pattern"}
        - words("own-data.md", "estimates.md")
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
