"""The commands of docs/shared-task.md, on the sample."""

import re

import pytest
from doc_pages import read_shell_blocks, run_shell_blocks
from support import SAMPLE_PATH, TINY_OVERRIDES

from dragoman.runtime.files import read_json, read_lines, write_lines


@pytest.mark.slow
@pytest.mark.manual_page
def test_page_gives_a_table_of_three_seeds_and_the_baseline(tmp_path):
    rows = [line.split("\t") for line in read_lines(SAMPLE_PATH)[1:761]]
    sets = {
        "train": rows[60:],
        "dev": [*rows[:30], ["", "Sans source."]],
        "test": [*rows[30:45], ["", ""], *rows[45:60]],
    }
    for name, set_rows in sets.items():
        write_lines(tmp_path / f"{name}.es", (source for source, _ in set_rows))
        write_lines(tmp_path / f"{name}.hch", (target for _, target in set_rows))
    write_lines(tmp_path / "baseline.hch", (target for _, target in sets["dev"]))
    overrides = TINY_OVERRIDES | {"models.gru": False, "models.smt": False}
    overrides |= {"decode.export": False, "decode.beam": 1}
    options = " ".join(f"-S {key}={value}" for key, value in overrides.items())
    replacements = {"init my-entry": f"init my-entry {options}"}

    output = run_shell_blocks(read_shell_blocks("shared-task.md"), tmp_path, replacements)

    assert re.search(r"seed-1, seed-2, seed-3 .* transformer .* \d+\.\d ± \d+\.\d", output)
    assert re.search(r"baseline .* organizers .* 100\.0", output)
    project = tmp_path / "my-entry"
    sacrebleu_score = float(re.findall(r"^\d+\.\d\d$", output, re.MULTILINE)[-1])
    assert 0 < sacrebleu_score == read_json(project / "metrics/transformer.json")["chrf_pp"]
    hypotheses = read_lines(project / "data/translations/transformer/test/output.txt")
    assert read_lines(project / "submission.hch") == hypotheses and hypotheses[15] == ""
