"""The placeholders and the layout of a program's messages, for PO and XLIFF."""

import re

from dragoman.documents.items import Block, Code, split_text

PRINTF_PATTERN = (
    r"%(?:\d+\$|\(\w+\))?[-+#'{flags}]*+(?:\d++|\*(?:\d+\$)?)?(?:\.(?:\d++|\*(?:\d+\$)?))?"
    r"(?:<PRI\w+>|(?:hh|ll|[hlLzjtq])?[a-zA-Z@])"
)
OTHER_PLACEHOLDERS_PATTERN = (
    r"%%|%L?\d+|\{\{ ?[\w.]+ ?\}\}|[$%]?\{[\w.\[\]]*+(?:[:!][^{}\s]{1,20})?\}"
)
PLACEHOLDER_PATTERN, FORMAT_STRING_PATTERN = (
    re.compile(f"({PRINTF_PATTERN.format(flags=flags)}|{OTHER_PLACEHOLDERS_PATTERN})")
    for flags in ("", " ")  # "50% done" has a directive only in a declared format string
)
# A placeholder that takes the next argument, so that its position determines its value.
POSITIONAL_PATTERN = re.compile(r"%(?![%(]|\d+\$|L?\d+$|\{|m$).+|\{(?:[:!].*)?\}")
# Terminal escape sequences, and whitespace or control characters other than a single space.
LAYOUT_PATTERN = re.compile(r"(\x1b\[[\d;]*[a-zA-Z]|[\x00-\x1a ]{2,}|[\x00-\x1f])")
SINGLE_NEWLINE_PATTERN = re.compile(r" *\n[ \t]*")
# The first column of a usage text, such as "-o FILE, --output=FILE".
OPTIONS_PATTERN = re.compile(r"(?: ?--?\w[^ %]*+(?: [A-Z<\[][^ %a-z]*+)?)++")
MIN_WRAPPED_LINE_LENGTH = 55


def split_placeholders(text: str, is_format_string: bool = False, is_ordered: bool = True) -> Block:
    """`is_ordered` keeps the positional placeholders in their order."""

    def create_code(markup: str) -> Code:
        is_positional = bool(POSITIONAL_PATTERN.fullmatch(markup))
        return Code("word", markup, is_ordered=is_ordered and is_positional, literal=markup)

    pattern = FORMAT_STRING_PATTERN if is_format_string else PLACEHOLDER_PATTERN
    return split_text(text, pattern, create_code)


def split_message(text: str, is_format_string: bool = False, is_ordered: bool = True) -> Block:
    """Convert a message in which whitespace is significant, such as a usage text with columns."""
    parts = LAYOUT_PATTERN.split(text)
    items: Block = []
    for index, part in enumerate(parts):
        if OPTIONS_PATTERN.fullmatch(part):
            items.append(Code("boundary", part))
        elif index % 2 == 0:
            items += split_placeholders(part, is_format_string, is_ordered)
        elif not SINGLE_NEWLINE_PATTERN.fullmatch(part):
            items.append(Code("boundary", part))
        else:
            left, right = parts[index - 1], parts[index + 1]
            is_wrapped = len(left) >= MIN_WRAPPED_LINE_LENGTH and left[-1].isalpha()
            is_wrapped &= right[:1].isalnum() or right.startswith("%")
            items.append(Code("soft_break" if is_wrapped else "line_break", part))
    return items
