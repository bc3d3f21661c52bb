"""One module for each corpus format, each of which opens a file as a `Table`."""

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.formats.aligned import open_lines_table, open_sgm_table
from dragoman.corpus.formats.delimited import open_delimited_table
from dragoman.corpus.formats.detection import detect_format
from dragoman.corpus.formats.po import open_po_table
from dragoman.corpus.formats.records import open_json_table, open_parquet_table
from dragoman.corpus.formats.spreadsheet import open_spreadsheet_table
from dragoman.corpus.formats.tmx import open_tmx_table
from dragoman.corpus.formats.xliff import open_xliff_table
from dragoman.corpus.table import Table
from dragoman.runtime.errors import DragomanError

ALIGNED_FORMATS = ("lines", "sgm")


def open_table(files: list[CorpusFile], config: CorpusFileConfig, max_rows: int | None) -> Table:
    """Open one table or aligned files. `max_rows` bounds the look-ahead, not the rows."""
    formats = [config.format or detect_format(file, len(files) > 1) for file in files]
    if len(set(formats)) > 1 or (len(files) > 1) != (formats[0] in ALIGNED_FORMATS):
        listing = " and ".join(
            f"{file.name} has format {name}" for file, name in zip(files, formats, strict=True)
        )
        raise DragomanError(
            f"{listing}, but a part is either one table or aligned source and target files "
            "(all `format: lines` or all `format: sgm`); list each table as a separate part"
        )
    match formats[0]:
        case "lines":
            return open_lines_table(files, config.quotes)
        case "sgm":
            return open_sgm_table(files[0], files[1:])
        case "delimited":
            return open_delimited_table(files[0], config.separator, config.quotes, max_rows)
        case "excel":
            return open_spreadsheet_table(files[0], config.sheet)
        case "jsonl":
            return open_json_table(files[0])
        case "parquet":
            return open_parquet_table(files[0])
        case "po":
            return open_po_table(files[0])
        case "tmx":
            return open_tmx_table(files[0], config.columns)
        case "xliff":
            return open_xliff_table(files[0], config.columns)
