import ast
import string
import tomllib
from pathlib import Path

import pytest

import moonkeep
from moonkeep.common.assets import RESOURCES_DIRECTORY

SOURCE_ROOT = Path(moonkeep.__file__).parent
CATALOG_DIRECTORY = RESOURCES_DIRECTORY / "translations" / "zh"
PACKAGES = sorted(
    ".".join(file.parent.relative_to(SOURCE_ROOT).parts) for file in SOURCE_ROOT.glob("*/**/__init__.py")
)


def list_messages(package):
    """Yield each literal that `package` passes to `tr`, and the description of each setting."""
    for file in SOURCE_ROOT.joinpath(*package.split(".")).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Call(func=ast.Name("tr"), args=[ast.Constant(message), *_]):
                    yield message
                case ast.keyword("description", ast.Constant(message)) if package == "core.settings":
                    yield message


def read_catalog(package):
    file = CATALOG_DIRECTORY / f"{package}.toml"
    return tomllib.loads(file.read_text("utf-8")) if file.exists() else {}


def list_format_fields(text):
    return {name for _, name, _, _ in string.Formatter().parse(text) if name}


@pytest.mark.parametrize("package", PACKAGES)
def test_chinese_catalog_has_exactly_the_messages_of_its_package(package):
    assert set(read_catalog(package)) == set(list_messages(package))


def test_every_catalog_belongs_to_a_package():
    assert {file.stem for file in CATALOG_DIRECTORY.iterdir()} <= set(PACKAGES)


def test_translations_keep_format_fields_and_agree_across_packages():
    translations = {}
    for package in PACKAGES:
        for english, chinese in read_catalog(package).items():
            assert list_format_fields(chinese) == list_format_fields(english), english
            assert translations.setdefault(english, chinese) == chinese, english


def test_each_tr_call_passes_the_fields_of_its_message():
    for file in SOURCE_ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Call(func=ast.Name("tr"), args=[ast.Constant(message)], keywords=keywords):
                    names = {keyword.arg for keyword in keywords}
                    has_unpacked_arguments = None in names
                    assert has_unpacked_arguments or list_format_fields(message) <= names, (file, message)


def test_both_languages_have_the_same_prompts():
    english, chinese = (
        {path.name for path in (RESOURCES_DIRECTORY / "prompts" / name).iterdir()} for name in ("en", "zh")
    )
    assert english == chinese
