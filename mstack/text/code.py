"""Python in a message, and the examples that a request for a function gives. Nothing here runs it."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from typing import NamedTuple

_FENCE = re.compile(
    r"^([ \t]*)```[ \t]*([\w+#-]*)[ \t]*\r?\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE
)
_OPENS_AS_CODE = re.compile(r"(?:def \w+\(|class \w+[:(]|import \w+[\w., ]*\n|from [\w.]+ import )")
_GIVES = re.compile(r"[ \t#]*(?:={1,2}>|==?|->|➞|→|(?:should )?returns?|\r?\n)[ \t]*")
_MOST_EXAMPLES, _LONGEST = 20, 400  # characters in a call, or in its result


class Example(NamedTuple):
    call: str
    result: str  # a literal


def python_in(text: str) -> list[str]:
    """Its blocks that are fenced as Python or as nothing, or the whole text if it is bare code."""
    fenced = _FENCE.findall(text)
    if not fenced and _OPENS_AS_CODE.match(text):
        return [text]
    blocks = (
        textwrap.dedent(code) for _, kind, code in fenced if kind.lower() in ("", "py", "python", "python3")
    )
    return [code for code in blocks if code.strip() and not code.lstrip().startswith(">>>")]


def parsed(code: str) -> ast.Module | str:
    """The syntax tree, or what is wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "answer", "exec", dont_inherit=True)  # only this sees a `return` outside a function
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"


def definitions(text: str) -> str:
    """The Python of a message without what only shows it off: top-level calls, loops and asserts."""
    trees = [tree for tree in map(parsed, python_in(text)) if isinstance(tree, ast.Module)]
    return "\n".join(ast.unparse(node) for tree in trees for node in tree.body if _defines(node))


def _defines(node: ast.stmt) -> bool:
    kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Try)
    return isinstance(node, (*kinds, ast.Assign, ast.AnnAssign))


def shape(text: str) -> str:
    """What is the same for two replies whose code differs only in comments, docstrings and layout."""
    tree = ast.parse(definitions(text))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)


def examples(question: str) -> list[Example]:
    """Calls of the functions that it names with `def`, whose arguments and results are literals."""
    names, found = re.findall(r"\bdef (\w+)\(", question), []
    for start in re.finditer(rf"(?<!def )\b(?:{'|'.join(names)})\(", question) if names else ():
        line = question[start.start() :][:_LONGEST].partition("\n")[0]
        call = next(
            (line[: end.end()] for end in re.finditer(r"\)", line) if _is_call(line[: end.end()])), ""
        )
        gives = _GIVES.match(question, start.start() + len(call))
        if call and gives and (result := _literal(question[gives.end() :][:_LONGEST].partition("\n")[0])):
            found.append(Example(call, result))
        if len(found) == _MOST_EXAMPLES:
            break
    return found


def _is_call(text: str) -> bool:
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
