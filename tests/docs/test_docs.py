"""What the manual names exists, and what exists is in the manual."""

import json
import re
import subprocess

import pytest

from harness import REPOSITORY
from harness.manual.pages import PAGES, page_named, table_rows
from harness.manual.verbs import FLAGS_WITHOUT_A_VERB, commands_in, misuse, split_verb, verbs

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=lambda page: page.name)

# Pages about other programs' flags, and such flags on other pages.
FOREIGN_PAGES = {"docs/slurm.md", "docs/mpi.md", "docs/testing.md", "docs/benchmarks.md"}
FOREIGN_FLAGS = {"--allowed-scheduler-names", "--delete-emptydir-data", "--ipc", "--steps"}


def names_word(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)


def tracked(*patterns):
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(command, cwd=REPOSITORY, text=True).splitlines()
    return [REPOSITORY / name for name in names if (REPOSITORY / name).exists()]


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in page.links:
        if link.startswith("https://"):
            continue
        path, anchor = page.resolve(link)
        if not path.exists() or (anchor and anchor not in PAGES[path].sections):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme = page_named("README.md")
    linked = {readme.resolve(link)[0] for link in readme.links}
    assert not set((REPOSITORY / "docs").glob("*.md")) - linked


def test_the_index_lists_every_example():
    index = page_named("examples/README.md")
    linked = {index.resolve(link)[0] for link in index.links} | {index.path}
    examples = REPOSITORY / "examples"
    present = {examples / path.relative_to(examples).parts[0] for path in tracked("examples")}
    assert not present - linked


@each_page
def test_the_files_that_it_names_exist(page):
    folders = "bench|deploy|docs|examples|packaging|proto|python|scripts|src|tests|web"
    named = re.findall(rf"(?:^|(?<=[ `(]))(?:{folders})/[\w./*-]*\w", page.text, re.MULTILINE)
    # As in `deploy/berth`, kubectl's word for a Deployment.
    missing = {name for name in named if not any(REPOSITORY.glob(name))} - {"deploy/berth"}
    assert not missing


@each_page
def test_the_verbs_and_flags_in_its_prose_exist(page):
    known = FLAGS_WITHOUT_A_VERB.union(FOREIGN_FLAGS, *verbs().values())
    wrong = {}
    for span in page.spans:
        words = span.split()
        if words[0] == "berth":
            wrong[span] = misuse(commands_in(span)[0][1:])
        elif split_verb(words)[0]:
            wrong[span] = misuse(words)
        elif re.match(r"--\w", span) and page.name not in FOREIGN_PAGES:
            wrong[span] = None if words[0].split("=")[0] in known else "no verb has it"
    assert not {span: why for span, why in wrong.items() if why}


def test_the_variables_that_it_names_exist():
    sources = tracked(":!*.md", ":!*.png", ":!tests/corpus", ":!tests/samples")
    code = "".join(path.read_text(errors="replace") for path in sources)
    named = {name for page in PAGES.values() for name in re.findall(r"BERTH_[A-Z_]+", page.text)}
    assert not {name for name in named if re.sub(r"(?<=BERTH_HOSTS_)\w+", "", name) not in code}


def rows_by_verb():
    """The rows of the tables of verbs, each with the text that it links to."""
    cli = page_named("docs/cli.md")
    rows = {}
    for names, meaning in table_rows(cli.sections["verbs"]):
        text = f"{names} {meaning}"
        for link in re.findall(r"\]\((.*?)\)", meaning):
            path, anchor = cli.resolve(link)
            text += PAGES[path].sections[anchor] if anchor else PAGES[path].text
        for name in re.findall(r"`(.*?)`", names):
            rows[re.sub(r" \[?[A-Z].*", "", name)] = text
    return rows


def test_the_tables_of_verbs_have_exactly_those_that_there_are():
    # `config` only leads to `config check`.
    assert rows_by_verb().keys() == verbs().keys() - {"", "config"}


def test_each_flag_is_in_its_verbs_row_or_where_that_links():
    common = verbs()[""].keys() | {"--output", "--index"}
    missing = []
    for verb, text in rows_by_verb().items():
        for flag in verbs()[verb].keys() - common:
            field = re.sub(r"-(\w)", lambda match: match[1].upper(), flag[2:])
            is_field = verb in ("run", "submit") and f"`{field}`" in text
            if flag.startswith("--") and not is_field and not names_word(text, flag):
                missing.append(f"{verb} {flag}")
    assert not missing


@pytest.mark.parametrize("kind", ["job", "config"])
def test_each_field_of_a_file_is_named(kind):
    fields = set()

    def note(part):
        fields.update(part.get("properties", ()))
        return part

    json.loads((REPOSITORY / f"proto/derived/{kind}.schema.json").read_text(), object_hook=note)
    assert "version" in fields
    spans = " ".join(span for page in PAGES.values() for span in page.spans)
    assert not {field for field in fields if not names_word(spans, field)}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("berth run -it --gpus 1 python --any-flag", None),
        ("sudo -u bo berth --state /x exec 4 --rank 1 ls -l >out", None),
        ("job=$(berth submit --gpu 1 -- true)", "submit has no flag --gpu"),
        ("A=1 berth server backup - --gzip", "server backup has no flag --gzip"),
        ("kubectl -n berth exec POD -- berth docter", "there is no such verb"),
        ("true  # it's so\nberth logs -fz 4 | less", "logs has no flag -z"),
    ],
)
def test_the_check_of_flags_notices_mistakes(line, complaint):
    assert [misuse(words[1:]) for words in commands_in(line) if words[0] == "berth"] == [complaint]
