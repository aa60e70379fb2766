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
_DEFINES = (
    *(ast.Import, ast.ImportFrom, ast.Try, ast.Assign, ast.AnnAssign),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)
_MOST_EXAMPLES, _LONGEST = 20, 400  # characters in a call, or in its result


class Example(NamedTuple):
    call: str
    result: str  # a literal


def python_in(text: str) -> list[str]:
    """Its blocks that are fenced as Python, and those with no language, or no fence, that open as Python."""
    blocks = [(kind.lower(), textwrap.dedent(code)) for _, kind, code in _FENCE.findall(text)] or [("", text)]
    return [
        code
        for kind, code in blocks
        if (kind in ("py", "python", "python3") or (not kind and _OPENS_AS_CODE.match(code.lstrip())))
        if code.strip() and not code.lstrip().startswith(">>>")
    ]


def parsed(code: str) -> ast.Module | str:
    """The syntax tree, or what is wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "answer", "exec", dont_inherit=True)  # only this sees a `return` outside a function
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"


def _statements(text: str) -> list[ast.stmt]:
    trees = map(parsed, python_in(text))
    return [node for tree in trees if isinstance(tree, ast.Module) for node in tree.body]


def definitions(text: str) -> str:
    """The Python of a message without what only shows it off: top-level calls, loops and asserts."""
    return "\n".join(ast.unparse(node) for node in _statements(text) if isinstance(node, _DEFINES))


def joined(*modules: str) -> str:
    """A program that runs each in turn. Each may open with an import from __future__."""
    return "".join(f"exec({source!r})\n" for source in modules)


def shape(text: str) -> str:
    """What is the same for two replies that differ only in comments, docstrings, layout and demonstration."""
    tree = ast.Module(_statements(text), [])
    if any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in tree.body):
        tree.body = [node for node in tree.body if isinstance(node, _DEFINES)]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree) if tree.body else text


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
