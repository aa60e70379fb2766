"""Putting a model's correction into the program that it corrects. Nothing here runs either."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mstack.text.code import DEFINES, NAMED, blocks, parsed, placed, python_in

Span = tuple[int, int]
_Edit = tuple[int, int, str]  # a span, and the text that takes its place

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
# These two read code that does not compile.
_HEAD = re.compile(r"^(?:(?:async )?def|class|[ \t]+(?:async )?def(?= \w+\(\s*(?:self|cls)\b)) (\w+)", re.M)
_BINDING = re.compile(r"^\w[\w, ]*(?=[:=])|^(?:import|from) .*", re.M)


class _Statement(NamedTuple):
    """A statement with its whole lines in a message. A class has its members, unless it is on one line."""

    node: ast.stmt
    start: int
    end: int
    source: str
    members: list[_Statement]

    @property
    def indent(self) -> str:
        return _indent(self.source)


def merged(text: str, fix: str, fault: Span = (0, 0)) -> str:
    """The text with the functions, methods, assignments and imports that `fix` changes or adds.

    The rest stays byte for byte, unless `fix` is a whole new program. `fault` is the span that failed. The
    text comes back unchanged if `fix` cannot be placed without losing a name.
    """
    fix = "".join(f"```python\n{_aligned(code).rstrip()}\n```\n" for code in python_in(fix))
    ours, theirs = _statements(text), _statements(fix)
    if not theirs:
        return text
    block = _block_at_fault(text, fault, ours)
    old = textwrap.dedent(text[slice(*block)].replace("\r\n", "\n"))
    new = python_in(fix)[0]
    if _is_whole(new, old, is_asked_for=fault == block):
        code = textwrap.indent(new.strip("\n") + "\n", _indent(text[slice(*block)]))
        return text[: block[0]] + code + text[block[1] :]
    if not ours or (fault == block and isinstance(parsed(old), str)):
        return text
    result = _edited(text, _program_edits(ours, theirs, fault))
    return result if _outline(_nodes(ours)) <= _outline(_nodes(_statements(result))) else text


def _aligned(code: str) -> str:
    """The code, with a method that is indented below its imports moved to the margin."""
    if isinstance(parsed(code), str) and (method := re.search(r"^[ \t]+(?:@|def |async def )", code, re.M)):
        return code[: method.start()] + textwrap.dedent(code[method.start() :])
    return code


def _statements(text: str) -> list[_Statement]:
    def statement(node: ast.stmt) -> _Statement:
        start, end = spans[node]
        has_members = isinstance(node, ast.ClassDef) and node.body[0].lineno > node.lineno
        members = [statement(one) for one in getattr(node, "body", ())] if has_members else []
        return _Statement(node, start, end, text[start:end], members)

    top, spans = placed(text)
    return [statement(node) for node in top]


def _block_at_fault(text: str, fault: Span, ours: Sequence[_Statement]) -> Span:
    """The block that failed, or else the first that defines a function or class, or else the first."""
    spans = blocks(text)
    named = [one for one in ours if isinstance(one.node, NAMED)]
    starts = [one.start for one in _touching(named, fault) or named]
    holding = (block for block in spans for start in starts if block[0] <= start < block[1])
    return fault if fault in spans else next(holding, spans[0])


def _is_whole(code: str, old_code: str, is_asked_for: bool) -> bool:
    """Whether the code can stand in place of a whole block. `is_asked_for` if the model was told to do so."""
    tree, old_tree = parsed(code), parsed(old_code)
    if isinstance(tree, str) or any(map(_is_method, tree.body)):
        return False
    new, named = tree.body, [node for node in tree.body if isinstance(node, NAMED)]
    if isinstance(old_tree, str):
        heads, new_heads = set(_HEAD.findall(old_code)), set(_HEAD.findall(code))
        bound = heads | set(re.findall(r"\w+", " ".join(_BINDING.findall(old_code))))
        return not _reads(new) & bound and (heads <= new_heads or (len(heads) == 1 and bool(named)))
    old, old_named = old_tree.body, [node for node in old_tree.body if isinstance(node, NAMED)]
    missing = _reads(old) & {node.name for node in named}
    if missing or _reads(new) & _outline(old):  # one needs the other
        return is_asked_for and _outline(old) <= _outline(new)
    if not old_named:  # a script, whose variables may have other names now
        does_something = not all(isinstance(node, DEFINES) for node in new)
        return (is_asked_for and bool(named)) or (does_something and 2 * len(new) >= len(old))
    if {node.name for node in named}.isdisjoint(node.name for node in old_named):
        # It may be renamed, as when a test calls it by another name.
        is_alike = any(type(node) is type(old_named[0]) for node in named)
        return len(old_named) == 1 and is_alike and _members(old_named) <= _members(named)
    # A helper may go, if nothing needs it any more.
    entries = [a for a in old_named if not any(a.name in _reads([b]) for b in old_named if b is not a)]
    return is_asked_for and _outline(entries or old_named) <= _outline(named)


def _program_edits(ours: list[_Statement], theirs: list[_Statement], fault: Span) -> Iterator[_Edit]:
    """The edits that put each of their definitions in the class that it belongs to, or at the top level."""
    classes = list(_classes(ours))
    needed = _reads(_nodes(ours)) | _reads(node for node in _nodes(theirs) if isinstance(node, NAMED))
    last = max((one.start for one in theirs if isinstance(one.node, NAMED)), default=theirs[-1].start)
    top: list[_Statement] = []
    members: dict[int, list[_Statement]] = {}
    for one in theirs:
        if owners := _owners(one, ours, classes):
            owners = _touching(owners, fault) or owners
            if len(owners) == 1:  # a guess could overwrite a sound method
                members.setdefault(classes.index(owners[0]), []).append(one)
        elif isinstance(one.node, DEFINES) and not _is_method(one.node):
            is_a_demonstration = one.start > last and not _binds(one.node) & (needed | _outline(_nodes(ours)))
            if not is_a_demonstration:
                top.append(one)
    for index, given in members.items():
        yield from _edits(classes[index].members, given)
    yield from _edits(ours, top, [classes[index].start for index in members])


def _owners(one: _Statement, ours: list[_Statement], classes: list[_Statement]) -> list[_Statement]:
    """The classes of which a statement that was given at the top level may be a member."""
    is_method = _is_method(one.node)
    if not is_method and (isinstance(one.node, _IMPORTS) or _same_name(one, ours)):
        return []
    having = [
        owner
        for owner in classes
        if any(_is_method(member.node) == is_method for member in _same_name(one, owner.members))
    ]
    return having or (classes if is_method else [])


def _edits(ours: list[_Statement], theirs: list[_Statement], users: Iterable[int] = ()) -> Iterator[_Edit]:
    """The edits to one body of statements. `users` are the offsets of others that may need what is added."""
    existing, restated = ({ast.dump(one.node) for one in side} for side in (ours, theirs))
    open_to_change = [one for one in ours if ast.dump(one.node) not in restated]
    added, users = [], [*users]
    for one in theirs:
        twins = _same_name(one, ours)
        if twins and isinstance(one.node, NAMED):
            users.append(twins[-1].start)
        is_as_before = ast.dump(one.node) in existing or (twins and _is_stub(one.node))
        if is_as_before or not isinstance(one.node, DEFINES):
            continue
        if not (twins := _same_name(one, open_to_change)):
            added.append(one)
            continue
        old = twins[-1] if isinstance(one.node, NAMED) else twins[0]  # the last `def` is the one that counts
        open_to_change.remove(old)
        if not isinstance(one.node, _IMPORTS):
            users.append(old.start)
        yield from _replacing(old, one)
    yield from _adding(added, ours, users)


def _replacing(old: _Statement, new: _Statement) -> Iterator[_Edit]:
    """The edits that put one statement in another's place. A class keeps the members that are left out."""
    if not (old.members and new.members) or _outline([old.node]) <= _outline([new.node]):
        yield old.start, old.end, _moved(new.source, old.indent)
        return
    assert isinstance(new.node, ast.ClassDef)
    if new.node.bases or new.node.decorator_list:
        old_head, new_head = (_head(one) for one in (old, new))
        yield old.start, old.start + len(old_head), _moved(new_head, old.indent)
    yield from _edits(old.members, new.members)


def _head(one: _Statement) -> str:
    """A class's decorators and `class` line, without the comments that follow them."""
    return re.sub(r"(?:\n\s*#.*)+\Z", "", one.source[: one.members[0].start - one.start].rstrip()).rstrip()


def _adding(added: list[_Statement], ours: list[_Statement], users: list[int]) -> Iterator[_Edit]:
    """The edits that put new statements before the first that may need them, and after any that they need."""
    names = {name for one in added for name in _binds(one.node)}
    users = [*users, *(one.start for one in ours if _reads([one.node]) & names)]
    at = next((i for i, one in enumerate(ours) if any(user < one.end for user in users)), len(ours))
    for one in added:
        needs = set() if isinstance(one.node, _FUNCTIONS) else _reads([one.node]) | _binds(one.node)
        at = max([at, *(i + 1 for i, other in enumerate(ours) if _binds(other.node) & needs)])
        if at < len(ours):
            yield ours[at].start, ours[at].start, _moved(one.source, ours[at].indent) + "\n\n"
        else:
            yield ours[-1].end, ours[-1].end, "\n\n" + _moved(one.source, ours[-1].indent)


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    """The text with the edits made, or as it is if two of them overlap."""
    pieces, at = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        if start < at:
            return text
        pieces += [text[at:start], new]
        at = end
    return "".join(pieces) + text[at:]


def _indent(code: str) -> str:
    return str(re.findall(r"[ \t]*(?=\S)", code)[0])


def _moved(source: str, indent: str) -> str:
    """The source at another indent. Lines left of its own, as in a long string, stay where they are."""
    return re.sub(rf"^{_indent(source)}(?=.)", indent, source, flags=re.M)


def _nodes(statements: Iterable[_Statement]) -> list[ast.stmt]:
    return [one.node for one in statements]


def _classes(statements: Iterable[_Statement]) -> Iterator[_Statement]:
    for one in statements:
        if one.members:
            yield one
            yield from _classes(one.members)


def _touching(statements: Iterable[_Statement], span: Span) -> list[_Statement]:
    return [one for one in statements if one.start < span[1] and span[0] < one.end]


def _same_name(one: _Statement, others: Iterable[_Statement]) -> list[_Statement]:
    key = _key(one.node)
    return [other for other in others if key and _key(other.node) == key]


def _key(node: ast.stmt) -> set[str]:
    """What a statement defines. A property's setter differs from its getter, and `A[0]` from `A`."""
    if isinstance(node, NAMED):
        marks = map(ast.unparse, node.decorator_list)
        return {node.name, *(mark for mark in marks if mark.startswith(f"{node.name}."))}
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return set(map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target]))
    return {one.asname or one.name for one in node.names} - {"*"} if isinstance(node, _IMPORTS) else set()


def _binds(node: ast.stmt) -> set[str]:
    """The names that a definition gives a value."""
    if isinstance(node, NAMED):
        return {node.name}
    if isinstance(node, _IMPORTS):
        return {name.partition(".")[0] for name in _key(node)}
    names = (one for one in ast.walk(node) if isinstance(one, ast.Name))
    return {one.id for one in names if isinstance(one.ctx, ast.Store) and isinstance(node, DEFINES)}


def _outline(nodes: Iterable[ast.stmt]) -> set[str]:
    """The names that statements define, with those of members as "Cart.total". An empty body defines none."""
    found = set()
    for node in nodes:
        found |= set() if _is_stub(node) else _binds(node)
        if isinstance(node, ast.ClassDef):
            found |= {f"{node.name}.{name}" for name in _outline(node.body)}
    return found


def _members(nodes: Iterable[ast.stmt]) -> set[str]:
    return {name.rpartition(".")[2] for name in _outline(nodes) if "." in name}


def _reads(nodes: Iterable[ast.stmt]) -> set[str]:
    """The names that statements use, and that none of them defines."""
    read, own = set[str](), set[str]()
    for node in (inner for top in nodes for inner in ast.walk(top)):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else own).add(node.id)
        elif isinstance(node, ast.arg):
            own.add(node.arg)
        elif isinstance(node, (*NAMED, *_IMPORTS)):
            own |= _binds(node)
    return read - own


def _is_method(node: ast.stmt) -> bool:
    return isinstance(node, _FUNCTIONS) and any(
        first.arg in ("self", "cls") for first in [*node.args.posonlyargs, *node.args.args][:1]
    )


def _is_stub(node: ast.stmt) -> bool:
    """Whether a function has no body, which is how a model writes "as before"."""
    return isinstance(node, _FUNCTIONS) and all(
        isinstance(one, ast.Pass) or (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant))
        for one in node.body
    )
