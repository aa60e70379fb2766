"""Python in a message, and the examples that a request for a function gives. Nothing here runs it."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterable
from typing import NamedTuple

_FENCE = re.compile(
    r"^([ \t]*)```[ \t]*([\w+#-]*)[ \t]*\r?\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE
)
_OPENS_AS_CODE = re.compile(
    r"(?:def \w+\(|async def \w+\(|assert \w+[(.]|class \w+[:(]|import \w+[\w., ]*\r?\n|from [\w.]+ import )"
)
_GIVES = re.compile(r"[ \t#]*(?:={1,2}>|==?|->|➞|→|(?:should )?returns?|\r?\n)[ \t]*")
NAMED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
DEFINES = (*NAMED, ast.Import, ast.ImportFrom, ast.Try, ast.Assign, ast.AnnAssign)
_MOST_EXAMPLES, _LONGEST = 20, 400  # characters in a call, or in its result


class Example(NamedTuple):
    """A call that a question shows, with the result that it should give."""

    call: str
    result: str  # a literal


def blocks(text: str) -> list[tuple[int, int]]:
    """The spans of the Python code in a text.

    Code counts if it is fenced as Python, or if it has no language or no fence and opens as Python does.
    """
    fenced = [(found[2].lower(), *found.span(3)) for found in _FENCE.finditer(text)]
    return [
        (start, end)
        for kind, start, end in fenced or [("", 0, len(text))]
        if (code := text[start:end].lstrip()) and not code.startswith(">>>")
        if kind in ("py", "python", "python3") or (not kind and _OPENS_AS_CODE.match(code))
    ]


def python_in(text: str) -> list[str]:
    """The source of each Python block in a text, dedented."""
    return [textwrap.dedent(text[start:end].replace("\r\n", "\n")) for start, end in blocks(text)]


def parsed(code: str) -> ast.Module | str:
    """The code's syntax tree, or a message that says why it does not compile."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "answer", "exec", dont_inherit=True)  # only this sees a `return` outside a function
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"


def top_level(text: str) -> list[ast.stmt]:
    """The top-level statements of all the text's Python blocks that compile."""
    trees = map(parsed, python_in(text))
    return [node for tree in trees if isinstance(tree, ast.Module) for node in tree.body]


def placed(text: str) -> tuple[list[ast.stmt], dict[ast.stmt, tuple[int, int]]]:
    """The text's top-level statements, and the span of the lines of every statement, with its decorators."""
    top, spans = [], {}
    for (start, end), tree in zip(blocks(text), map(parsed, python_in(text)), strict=True):
        if isinstance(tree, str):
            continue
        top += tree.body
        lines = [start, *(start + mark.end() for mark in re.finditer(r"\r\n?|\n", text[start:end])), end]
        for node in ast.walk(tree):
            if isinstance(node, ast.stmt):
                first = lines[min(one.lineno for one in (node, *getattr(node, "decorator_list", ()))) - 1]
                spans[node] = first, first + len(text[first : lines[node.end_lineno or 0]].rstrip())
    return top, spans


def parts(text: str) -> dict[str, tuple[int, int]]:
    """The span of each top-level function and class, with its decorators, by name."""
    top, spans = placed(text)
    return {node.name: spans[node] for node in top if isinstance(node, NAMED)}


def definitions(text: str) -> str:
    """The Python of a message without what only shows it off: top-level calls, loops and asserts."""
    return "\n".join(ast.unparse(node) for node in top_level(text) if isinstance(node, DEFINES))


def without_demonstration(text: str) -> str:
    """As `definitions`, but it keeps all that comes before a block's last function, as that is set-up."""
    kept = []
    for tree in map(parsed, python_in(text)):
        body = tree.body if isinstance(tree, ast.Module) else []
        last = max((i for i, node in enumerate(body) if isinstance(node, NAMED)), default=0)
        kept += [node for i, node in enumerate(body) if i < last or isinstance(node, DEFINES)]
    return "\n".join(map(ast.unparse, kept))


def joined(*modules: str) -> str:
    """A program that runs each module's source in turn. Each may open with an import from __future__."""
    return "".join(f"exec({source!r})\n" for source in modules)


def shape(text: str) -> str:
    """A key that is equal for replies that differ only in comments, docstrings, layout and demonstration."""
    tree = ast.Module(top_level(text), [])
    if any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in tree.body):
        tree.body = [node for node in tree.body if isinstance(node, DEFINES)]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree) if tree.body else text


def examples(question: str, others: Iterable[str] = ()) -> list[Example]:
    """The example calls in a question that have literal arguments and results.

    They are calls of the functions that it names with `def`, or of those named in `others`.
    """
    names, found = [*re.findall(r"\bdef (\w+)\(", question), *others], []
    for start in re.finditer(rf"(?<!def )\b(?:{'|'.join(names)})\(", question) if names else ():
        line = question[start.start() :][:_LONGEST].partition("\n")[0]
        call = next((line[: end.end()] for end in re.finditer(r"\)", line) if is_call(line[: end.end()])), "")
        gives = _GIVES.match(question, start.start() + len(call))
        if call and gives and (result := _literal(question[gives.end() :][:_LONGEST].partition("\n")[0])):
            found.append(Example(call, result))
        if len(found) == _MOST_EXAMPLES:
            break
    return found


def is_call(text: str) -> bool:
    """Whether the text is a function call whose arguments are all literals."""
    tree = parsed(text)
    call = getattr(tree.body[0], "value", None) if isinstance(tree, ast.Module) else None
    return isinstance(call, ast.Call) and all(
        _literal(ast.unparse(value)) for value in (*call.args, *(named.value for named in call.keywords))
    )


def _literal(text: str) -> str | None:
    text = text.strip().removesuffix(".").removesuffix(",")
    try:
        with warnings.catch_warnings(action="ignore"):
            return repr(ast.literal_eval(text.capitalize() if text in ("true", "false") else text))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
