"""Given validation and test sets: their names, references and row order, and `init`'s options."""

import random

import pandas as pd
import pytest
import sacrebleu
from support import SAMPLE_PATH, load_config, load_raw_params
from typer.testing import CliRunner

from dragoman.cli.commands import app
from dragoman.corpus.config import CorpusConfig, CorpusFileConfig, get_set_names
from dragoman.corpus.filters import filter_pairs
from dragoman.corpus.given_sets import iter_given_set_warnings, read_test_set
from dragoman.corpus.reader import read_corpus
from dragoman.corpus.split import split_pairs
from dragoman.project.initial_corpus import read_initial_corpus
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_lines
from dragoman.translation.held_out import format_reference_lines, load_held_out_sentences

CONFIG = load_config()
ROWS = [line.split("\t") for line in SAMPLE_PATH.read_text(encoding="utf-8").splitlines()[1:400]]


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_aligned(tmp_path):
    def write_files(stem, rows):
        paths = [tmp_path / f"{stem}.{suffix}" for suffix in ("en", "fr", "fr2")[: len(rows[0])]]
        for path, lines in zip(paths, zip(*rows, strict=True), strict=True):
            write_lines(path, lines)
        return paths

    return write_files


def prepare_sets(*parts):
    """Return the warnings and the split of parts that are given as (use, paths)."""
    configs = [CorpusFileConfig(path=list(map(str, paths)), use=use) for use, paths in parts]
    corpora = read_corpus(configs, [paths for _, paths in parts], False)
    pairs = filter_pairs(corpora, CONFIG.normalise, CONFIG.clean)
    warnings = "\n".join(iter_given_set_warnings(corpora, pairs))
    return warnings, split_pairs(pairs[pairs["reason"] == ""], CONFIG.split)


def get_sentences(pairs, set_name):
    is_selected = (pairs["set_name"] == set_name) & pairs["set"].isin(["validation", "test"])
    return load_held_out_sentences(pairs[is_selected], None)


@pytest.mark.parametrize("seed", range(5))
def test_line_aligned_test_set_has_the_scores_of_its_files(write_aligned, seed):
    rng = random.Random(seed)
    special_rows = [["", ""], ["", "Seul."], ["Alone.", ""], ["Oops", "#N/A"], ROWS[0], ROWS[0]]
    rows = [["English", "French"], *rng.sample([*special_rows, *ROWS[1:20]], 25)]
    rows = [[*row, rng.choice([row[1], "", ROWS[30][1]])] for row in rows]
    paths = write_aligned("news", rows)
    warnings, pairs = prepare_sets(("split", write_aligned("train", ROWS)), ("test", paths))
    sentences, (sources, *references) = get_sentences(pairs, "news"), zip(*rows, strict=True)

    assert [sentence["source"] for sentence in sentences] == list(sources)
    assert [sentence["row_index"] for sentence in sentences] == list(range(len(rows)))
    assert "news.fr2: the source or a reference is missing in" in warnings
    hypotheses = [" ".join(row[1].split()[: rng.randint(1, 9)]) for row in rows]
    written = [line.split("\t") for line in format_reference_lines(sentences)]
    for metric in (sacrebleu.BLEU(), sacrebleu.CHRF(word_order=2)):
        score = metric.corpus_score(hypotheses, list(zip(*written, strict=True))).score
        assert score == pytest.approx(metric.corpus_score(hypotheses, references).score)

    given_set = read_test_set(paths)
    assert (given_set.name, given_set.row_count) == ("news", len(rows))
    assert given_set.references == [row[1:] for row in rows]


def test_test_sets_stay_separate_and_may_share_sentences(write_aligned):
    _, pairs = prepare_sets(
        ("train", write_aligned("train", ROWS[100:])),
        ("validation", write_aligned("dev", [ROWS[0], ("", "Vide."), ROWS[50]])),
        ("validation", write_aligned("dev2", ROWS[51:53])),
        ("test", write_aligned("news", ROWS[:3])),
        ("test", write_aligned("bible", [ROWS[2], ("", "")])),
    )
    assert pairs.loc[pairs["set"] == "test", "sentence"].tolist() == list(range(5))
    assert get_sentences(pairs, "news")[2]["source"] == get_sentences(pairs, "bible")[0]["source"]
    assert [sentence["row_index"] for sentence in get_sentences(pairs, "validation")] == [
        1,
        2,
        3,
        4,
    ]
    row_counts = pairs[pairs["use"] != "train"].groupby("set_name")["row_count"].unique()
    assert row_counts.map(list).to_dict() == {"validation": [5], "news": [3], "bible": [2]}


def test_table_row_without_reference_keeps_its_index(tmp_path, write_aligned):
    path = tmp_path / "news.csv"
    rows = [ROWS[0], ("Untranslated.", ""), ("Lookup.", "#N/A"), ROWS[1], ("Last.", "")]
    pd.DataFrame(rows, columns=["en", "fr"]).to_csv(path, index=False)
    given_set = read_test_set([path])
    assert (given_set.row_indices, given_set.row_count) == ([0, 3], 5)
    _, pairs = prepare_sets(("split", write_aligned("train", ROWS)), ("test", [path]))
    assert [sentence["row_index"] for sentence in get_sentences(pairs, "news")] == [0, 3]


def test_modified_references_are_reported(write_aligned):
    paths = write_aligned("news", [ROWS[0], ("Summer.", "L’e\u0301te\u0301."), ("Hi", " Salut ")])
    warnings, _ = prepare_sets(("split", write_aligned("train", ROWS)), ("test", paths))
    assert "changed the references of 1 pair (line 2)" in warnings


def test_default_set_names_are_valid_and_unique():
    paths = [
        "a/test.tsv",
        "b/TEST.tsv.gz",
        "validation.csv",
        "flores+.dev é.en",
        "news.tsv",
        "+.po",
    ]
    parts = [CorpusFileConfig(path=path, use="test") for path in paths]
    parts += [CorpusFileConfig(path="x", use="test", name="news"), CorpusFileConfig(path="x")]
    expected = ["test", "TEST-2", "validation-2", "flores-dev-é", "news-2", "test-3"]
    assert get_set_names(parts) == [*expected, "news", "split"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use": "test", "name": "../x"}, "letters, digits"),
        ({"use": "test", "name": "Validation"}, "two held-out sets have the name 'validation'"),
        ({"use": "test", "name": "NEWS"}, "two held-out sets have the name 'news'"),
        ({"name": "x"}, "name requires `use: test`"),
        ({"frozen": True}, "frozen requires"),
    ],
)
def test_invalid_part_is_rejected(options, message):
    parts = [{"path": "a", "use": "test", "name": "news"}, {"path": "b", **options}]
    with pytest.raises(DragomanError, match=message):
        CorpusConfig.parse({"parts": parts, "folder": "corpora", "reverse": False}, "corpus")


def test_files_with_equal_names_keep_their_directories(write_aligned):
    corpus = read_initial_corpus(
        write_aligned("train", ROWS[100:]),
        write_aligned("dev", ROWS[:5]),
        [write_aligned("news/test", ROWS[5:9]), write_aligned("bible/test", [[*ROWS[9], "Oui."]])],
        {},
        load_raw_params(),
    )
    assert corpus.parts == [
        {"path": ["train.en", "train.fr"], "use": "train"},
        {"path": ["dev.en", "dev.fr"], "use": "validation"},
        {"path": ["news/test.en", "news/test.fr"], "use": "test", "name": "news"},
        {"path": ["bible/test.en", "bible/test.fr", "test.fr2"], "use": "test", "name": "bible"},
    ]
    assert list(corpus.files) == [path for part in corpus.parts for path in part["path"]]
    assert "1 of 1 rows, 2 references" in corpus.summary[-1]


@pytest.mark.parametrize("is_reversed", [False, True])
def test_given_table_takes_the_direction_of_the_corpus(tmp_path, is_reversed):
    table = pd.DataFrame(ROWS, columns=["English", "French"])
    table[5:].to_csv(tmp_path / "train.csv", index=False)
    table[["French", "English"]][:5].to_csv(tmp_path / "news.csv", index=False)
    params = load_raw_params(None, {"corpus.reverse": is_reversed})
    corpus = read_initial_corpus(
        [tmp_path / "train.csv"], [], [[tmp_path / "news.csv"]], {}, params
    )
    assert [part["columns"] for part in corpus.parts] == [["English", "French"]] * 2
    assert "use" not in corpus.parts[0]  # the validation set is sampled from it
    assert corpus.held_out_pairs["test"]["source"].iloc[0] == ROWS[0][is_reversed]


@pytest.mark.parametrize(
    "arguments",
    [
        "new --corpus a.en a.fr --test b.en b.fr b.fr2 --test a.en --with-code",
        "--corpus=a.en a.fr --test b.en b.fr b.fr2 --test a.en new",
        "--corpus a.en a.fr new --test b.en b.fr b.fr2 --test=a.en",
        "--test b.en b.fr b.fr2 --test a.en --corpus a.en a.fr -S train.epochs=1 new",
    ],
)
def test_directory_may_precede_or_follow_the_file_lists(write_aligned, monkeypatch, arguments):
    write_aligned("a", ROWS[:1])
    write_aligned("b", [[*ROWS[0], ""]])
    calls = []
    monkeypatch.setattr(
        "dragoman.project.create.create_project",
        lambda *args, **kwargs: calls.append((args, kwargs)),
    )
    CliRunner().invoke(app, ["init", *arguments.split()], catch_exceptions=False)
    (((directory, _, corpus_files, *_), options),) = calls
    file_lists = [[directory], corpus_files, *options["test_file_lists"]]
    expected = ["new", "a.en a.fr", "b.en b.fr b.fr2", "a.en"]
    assert [" ".join(map(str, files)) for files in file_lists] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new --test b.en", "b.en, line 1: only one column found; add .* references"),
        ("new --test b.en missing.fr", "missing.fr is not a file"),
        ("--test b.en missing.fr new", "missing.fr is not a file"),
        ("new --test b.en b.fr a.fr", "b.en has 5 lines but a.fr has 300"),
        ("new --validation b.en latin.fr", "latin.fr, line 1: not valid utf-8"),
        ("new --test b.en blank.fr", "blank.fr: no row has both a source and a reference"),
        ("new --validation b.en blank.fr", "blank.fr: no row has both a source and a reference"),
        ("new --test b.fr b.en", "b.fr and b.en are in the opposite order"),
        ("new --validation b.en b.fr --test b.en b.fr", "both the validation set and a test set"),
        ("new --validation b.en --validation b.fr", "--validation may occur once"),
        ("new --test --with-code", "--test requires a file"),
        ("--test b.en b.fr", "DIRECTORY, for the new project, is missing"),
        ("new --time-budget 0", "--time-budget must be above 0"),
    ],
)
def test_bad_input_gets_one_line_and_creates_nothing(tmp_path, write_aligned, arguments, message):
    write_aligned("a", ROWS[:300])
    write_aligned("b", ROWS[300:305])
    (tmp_path / "latin.fr").write_text("L'été.\n" * 5, encoding="cp1252")
    (tmp_path / "blank.fr").write_text("\n" * 5)
    command = ["init", *arguments.split(), "--corpus", "a.en", "a.fr"]
    with pytest.raises(DragomanError, match=message) as error:
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert "\n" not in str(error.value) and not (tmp_path / "new").exists()
