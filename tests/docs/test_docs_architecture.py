"""The table of folders in docs/architecture.md is true to the code."""

import re
from collections import defaultdict

from harness import REPOSITORY
from harness.manual.pages import page_named, table_rows

SOURCES = REPOSITORY / "src"
SECTIONS = page_named("docs/architecture.md").sections
# Every folder may use these, so the table leaves them out.
COMMON = {"base"}


def documented():
    """What each folder of src/ uses, in the table's order."""
    return {
        row[0].strip("`").removeprefix("src/"): set(re.findall(r"\w+", row[2]))
        for row in table_rows(SECTIONS["folders"])
        if len(row) == 3
    }


def linked():
    """The other folders whose libraries each folder's own libraries and programs link."""
    folders = {path.name for path in SOURCES.iterdir() if path.is_dir()}
    homes, links = {}, defaultdict(set)
    commands = r"^ *(berth_library|add_library|add_executable|target_link_libraries)\((.*?)\)"
    for path in SOURCES.rglob("CMakeLists.txt"):
        folder = path.relative_to(SOURCES).parts[0]
        for command, text in re.findall(commands, path.read_text(), re.MULTILINE | re.DOTALL):
            target, *words = text.split()
            if command != "target_link_libraries":
                homes[f"berth_{target}" if command == "berth_library" else target] = folder
            if not target.endswith("_test"):
                links[folder].update(words)
    return {
        folder: {homes[word] for word in links[folder] if word in homes} - {folder} - COMMON
        for folder in folders
    }


def test_it_has_each_folder_with_what_that_links():
    assert documented() == linked()


def test_a_folder_uses_only_those_above_it():
    above = set()
    for folder, uses in documented().items():
        assert uses <= above, folder
        above.add(folder)


def test_a_folder_includes_only_what_it_links():
    # The linker does not notice a header that is all inline.
    reachable = {}
    for folder, uses in documented().items():
        reachable[folder] = COMMON.union([folder], *(reachable.get(used, [used]) for used in uses))
    strays = []
    for path in [*SOURCES.rglob("*.h"), *SOURCES.rglob("*.cc")]:
        if path.stem.endswith(("_test", "_fuzzer")) or "testing" in path.relative_to(SOURCES).parts:
            continue
        included = set(re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE))
        for folder in (included & reachable.keys()) - reachable[path.relative_to(SOURCES).parts[0]]:
            strays.append(f"{path.relative_to(REPOSITORY)} includes {folder}")
    assert not strays


def test_the_files_that_it_names_in_the_core_exist():
    named = re.findall(r"\w+", " ".join(row[0] for row in table_rows(SECTIONS["the-core"])))
    assert named
    assert set(named) <= {path.stem for path in (SOURCES / "core").rglob("*.h")}


def test_it_describes_each_inner_folder():
    described = {row[0].split("`")[1] for row in table_rows(SECTIONS["folders"])}
    inner = {str(path.parent.relative_to(REPOSITORY)) for path in SOURCES.glob("*/*/**/*.h")}
    # The bridges are named by the systems that they serve.
    bridges = {f"src/bridges/{page.stem}" for page in (REPOSITORY / "docs").glob("*.md")}
    assert not {folder for folder in inner - described - bridges if not folder.endswith("/testing")}
