"""Splits a CSV file into rows of cells. `workbooks` does the same for xlsx."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import charset_normalizer
from django.utils.translation import gettext as _

DELIMITERS = "\t;|,"  # the comma last, since it may be a decimal mark
MAX_HEADER_ROW = 50  # rows
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")  # a cell that a spreadsheet would run as a formula


class TableError(ValueError):
    """An error in a file. `line` is counted from 1."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        where = _("row %(row)s: %(cause)s") % {"row": line, "cause": cause}
        super().__init__(where if line else cause)
        self.cause, self.line = cause, line


# The line number, the trimmed cells, and whether it is a last line with no line break.
Record = tuple[int, list[str], bool]


class Sheet(Protocol):
    name: str  # empty in a CSV
    delimiter: str  # empty in a workbook

    def top(self) -> list[list[str]]:
        """The first rows, where the header is looked for."""

    def records(self, after: int) -> Iterator[Record]: ...


@dataclass
class DelimitedText:
    lines: list[str]
    delimiter: str
    name: str = ""

    def top(self) -> list[list[str]]:
        return [self._split(line) for line in self.lines[:MAX_HEADER_ROW]]

    def _split(self, line: str) -> list[str]:
        try:
            cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        except csv.Error:
            return []
        return [cell.strip() for cell in cells]

    def records(self, after: int) -> Iterator[Record]:
        last = 0 if self.lines[-1].endswith("\n") else len(self.lines)
        # Strict, or one stray quote would silently swallow the rest of the file.
        reader = csv.reader(
            self.lines[after:], delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        line = after + 1
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells], line == last
                line = after + reader.line_num + 1
        except csv.Error as error:
            cause = _("its double quotes do not pair up (%(error)s)") % {"error": error}
            raise TableError(cause, line) from None


def text_sheets(content: bytes) -> list[Sheet]:
    """One sheet for each possible delimiter. The header later shows which one is right."""
    # Without this list of encodings, the library often guesses wrong on a short file. With its
    # default threshold, it rejects a file with many accents.
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    )
    # Prefer UTF-8: the library can mistake a short file with "NÚÑEZ" for Windows-1252.
    text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if text is None:
        raise TableError(_('the file cannot be read as text: save it as "CSV UTF-8" or xlsx'))
    lines = io.StringIO(str(text), newline=None).readlines()
    if not any(line.strip() for line in lines):
        raise TableError(_("the file is empty"))
    return [DelimitedText(lines, delimiter) for delimiter in DELIMITERS]


def escape_formula(cell: str) -> str:
    """Escape a cell of a CSV that we write, so that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
