"""Translators whose output is predictable, and independent readers of the document formats."""

import io
import re
import subprocess

import docx
import mistletoe
from lxml import etree
from selectolax.lexbor import LexborHTMLParser
from support import find_program

from dragoman.documents.translate import translate_document
from dragoman.translation.postprocessing import Translation, TranslationRecord

PROTECTED_PATTERN = re.compile(r"(</?[gx]\d+/?>|\{\w*\}|%(?:\(\w+\))?[\d$.]*l?[a-z])")
WORD_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


class FunctionTranslator:
    """Applies `function` to each line, and records the lines."""

    def __init__(self, function=str, flags=()):
        self.function, self.flags, self.lines = function, list(flags), []

    def translate_records(self, lines, **options):
        self.lines += lines
        return [
            TranslationRecord(line, [Translation(self.function(line), 0)], "model", 1, self.flags)
            for line in lines
        ]


def convert_to_uppercase(line):
    parts = PROTECTED_PATTERN.split(line)
    return "".join(part if index % 2 else part.upper() for index, part in enumerate(parts))


def remove_tags(line):
    """Imitate a model without protected text."""
    return PROTECTED_PATTERN.sub("", line).upper()


def translate_bytes(content, format, function=str, **options):
    translator = FunctionTranslator(function)
    return translate_document(translator, content, "input", format=format, **options)[0]


def translate_text(text, format, function=str, **options):
    return translate_bytes(text.encode(), format, function, **options).decode()


def extract_lines(content, format):
    translator = FunctionTranslator()
    content = content.encode() if isinstance(content, str) else content
    translate_document(translator, content, "input", format=format)
    return translator.lines


def read_html(text):
    """Return each element and each word's characters with the elements around them."""
    result = []

    def visit_children(parent, ancestors):
        for node in parent.iter(include_text=True):
            if node.is_text_node:
                is_verbatim = {"pre", "script", "style"}.intersection(ancestors)
                content = node.text_content if is_verbatim else "".join(node.text_content.split())
                result.extend((character, ancestors) for character in content)
            elif node.is_element_node and node.tag != "meta":
                result.append((node.tag, node.attributes))
                visit_children(node, (*ancestors, node.tag))

    root = LexborHTMLParser(text).root
    visit_children(root, ())
    return result, root.text().split()


def read_markdown(text):
    return read_html(mistletoe.markdown(text))


def read_docx(content):
    """Return the non-space characters and other run contents, with their formatting."""
    result = []
    for run in docx.Document(io.BytesIO(content)).element.iter("{*}r"):
        ancestors = [etree.QName(element).localname for element in run.iterancestors()]
        formatting = [
            (element.tag, dict(element.attrib))
            for element in run.iterfind("{*}rPr//*")
            if etree.QName(element).localname not in ("lang", "noProof")
        ]
        for child in run:
            name = etree.QName(child).localname
            values = "".join((child.text or "").split()) if name == "t" else [name]
            if name not in ("rPr", "lastRenderedPageBreak", "softHyphen"):
                result += [(value, formatting, ancestors) for value in values]
    return result


def build_docx(*paragraphs):
    """Return a document whose body has the given contents of <w:p> elements."""
    document = docx.Document()
    for paragraph in paragraphs:
        element = etree.fromstring(f'<w:p xmlns:w="{WORD_NAMESPACE}">{paragraph}</w:p>')
        document.element.body.insert(len(document.element.body) - 1, element)
    document.save(output := io.BytesIO())
    return output.getvalue()


def build_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def run_gettext(program, *arguments, content):
    result = subprocess.run(
        [find_program(program), *arguments, "-"], input=content, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout
