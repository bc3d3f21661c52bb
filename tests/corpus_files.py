"""Serializers for the corpus formats, shared by the readers' tests."""

import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pandas as pd
import polib

from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.reader import read_corpus_file

PAIRS = [["Yes, I know.", "Oui, je sais."], ['Say "hi".', "Dis « salut »."], ["Go; run.", "Va."]]


def write_file(directory, name, content):
    (directory / name).write_bytes(encode_text(content))
    return directory / name


def encode_text(content):
    return content.encode() if isinstance(content, str) else content


def read_files(*paths, max_rows=None, **options):
    config = CorpusFileConfig(path=[path.name for path in paths], **options)
    return read_corpus_file(config, list(paths), max_rows)


def read_pairs(*paths, **options):
    """The pairs exactly as the reader returns them, without normalization or filters."""
    corpus = read_files(*paths, **options)
    return list(map(list, zip(corpus.sources, corpus.targets, strict=True)))


def format_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def build_workbook(extra_cells=None, **sheets):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        for coordinate, value in (extra_cells or {}).items():
            sheet[coordinate] = value
    workbook.save(content)
    return content.getvalue()


def format_tmx(units, srclang="en"):
    """`units` holds a list of (language code, XML of the segment) for each translation unit."""
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{segment}</seg></tuv>' for code, segment in unit)
        + "</tu>\n"
        for unit in units
    )
    return f'<tmx version="1.4"><header srclang="{srclang}"/><body>\n{body}</body></tmx>'


def format_xliff_1(body):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file source-language="en-US" target-language="fr"><body>\n{body}</body></file></xliff>'
    )


def format_xliff_2(body):
    return (
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" '
        f'srcLang="en" trgLang="fr"><file id="f">\n{body}</file></xliff>'
    )


def format_xliff_units(pairs, template):
    return "".join(
        template.format(f"<source>{escape(source)}</source><target>{escape(target)}</target>\n")
        for source, target in pairs
    )


def format_po(pairs):
    return "\n".join(str(polib.POEntry(msgid=source, msgstr=target)) for source, target in pairs)


def build_nested_records(pairs):
    return [
        {"id": index, "translation": {"en": source, "fr": target}}
        for index, (source, target) in enumerate(pairs)
    ]


SERIALIZERS = {
    "a.tsv": format_tsv,
    "a.csv": lambda pairs: format_csv([["english", "french"], *pairs]),
    "no_header.csv": format_csv,
    "semicolons.csv": lambda pairs: format_csv([["EN", "FR"], *pairs], delimiter=";"),
    "quoted.tsv": lambda pairs: format_csv(pairs, delimiter="\t", quoting=csv.QUOTE_ALL),
    "excel.txt": lambda pairs: format_csv(pairs, delimiter="\t").encode("utf-16"),
    "a.xlsx": lambda pairs: build_workbook(pairs=[["Source", "Target"], *pairs]),
    "a.jsonl": lambda pairs: format_json_lines({"src": pair[0], "tgt": pair[1]} for pair in pairs),
    "nested.jsonl": lambda pairs: format_json_lines(build_nested_records(pairs)),
    "objects.json": lambda pairs: json.dumps(build_nested_records(pairs), indent=1),
    "arrays.json": lambda pairs: json.dumps([["en", "fr"], *pairs]),
    "a.parquet": lambda pairs: pd.DataFrame(pairs, columns=["en", "fr"]).to_parquet(),
    "nested.parquet": lambda pairs: pd.DataFrame(build_nested_records(pairs)).to_parquet(),
    "a.tmx": lambda pairs: format_tmx(
        [("fr-FR", escape(target)), ("en-GB", f"<bpt>&lt;b&gt;</bpt><hi>{escape(source)}</hi>")]
        for source, target in pairs
    ),
    "a.xlf": lambda pairs: format_xliff_1(format_xliff_units(pairs, "<trans-unit>{}</trans-unit>")),
    "version_2.xml": lambda pairs: format_xliff_2(
        format_xliff_units(pairs, "<unit><segment>{}</segment></unit>")
    ),
    "a.po": format_po,
}
