"""Telling a web page's content from what is hidden or surrounds it.

It goes by the page's own markup. Extractors that score blocks of text, such as
trafilatura and Readability, keep the navigation of short pages and drop their lists and questions.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

_UNSEEN = "script, style, template, noscript, svg, title, s, del, strike, iframe, rt, dialog, a.headerlink"
_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|text-decoration[\w-]*\s*:[^;]*line-through", re.I
)
_MAIN = "main, [role=main]"
_CONTENT = f"{_MAIN}, article, h1"
_AROUND = "nav, search, [role=navigation], [role=search], [role=dialog], [role=alertdialog]"
_EDGES = "header, footer, aside, [role=banner], [role=contentinfo], [role=complementary]"
# Names that authors give to classes and ids. None removes anything without a second sign.
_NOTICE = re.compile(r"cookie|consent|gdpr|onetrust|\bcc-(?:window|banner)", re.I)
_MENU = re.compile(r"nav|menu|breadcrumb|sidebar|header|footer|skip|share|social|related|\btoc\b", re.I)
_FOOTER = re.compile(r"(?:^|\s)(?:site|page|global)?[-_]?footer(?:\s|$)", re.I)


def _remove(nodes: list[LexborNode]) -> None:
    for node in reversed(nodes):
        if node.tag in ("td", "th"):  # its neighbours must keep their columns
            node.inner_html = ""
        elif node.tag != "body":
            node.decompose(recursive=False)


def remove_unseen(body: LexborNode) -> None:
    """Remove what a visitor cannot read. A panel that a control opens, such as an answer or a tab, stays."""
    panels = {
        id for one in body.css("[aria-controls]") for id in (one.attributes["aria-controls"] or "").split()
    }
    _remove(body.css(_UNSEEN))
    for_good = [
        node
        for node in body.css("[hidden], [style]")
        if node.attributes.get("hidden", "until-found") != "until-found"
        or _HIDING.search(node.attributes.get("style") or "")
    ]
    _remove([one for one in for_good if one.id not in panels and one.attributes.get("role") != "tabpanel"])


def remove_surroundings(body: LexborNode) -> None:
    """Remove navigation, cookie notices, and the site's header, footer and sidebars."""
    _remove([node for node in body.css(_AROUND) if not node.css_first(_CONTENT)])
    inner = {node.mem_id for node in body.css(f":is({_MAIN}, article, section, blockquote) :is({_EDGES})")}
    _remove([node for node in body.css(_EDGES) if node.mem_id not in inner and not node.css_first(_CONTENT)])
    named = body.css(":is(div, section, ul, ol, p, table, form, a, header, footer, aside):is([class], [id])")
    _remove([node for node in named if _is_named_as_surrounding(node)])
    mains = [node for node in body.css(_MAIN) if node.text().strip()]
    if mains:  # beside it, only what is plainly content stays
        _keep_only(body, {node.mem_id for node in body.css(f"{_CONTENT}, section, table, details, dl")})
    elif title := body.css_first("h1"):  # with no markup to go by, links above the title are a menu
        above = itertools.takewhile(lambda node: node.mem_id != title.mem_id, body.traverse())
        menus = [node for node in above if node.tag in ("ul", "div", "p", "td") and len(node.css("a")) > 1]
        _remove([node for node in menus if _linked_share(node) > 0.9 and not node.css_first("h1")])


def _is_named_as_surrounding(node: LexborNode) -> bool:
    name = f"{node.attributes.get('class') or ''} {node.id or ''}"
    if not (_NOTICE.search(name) or _MENU.search(name)) or node.css_first(_CONTENT):
        return False
    text = node.text()
    if _NOTICE.search(name) and len(text) < 2000 and not node.css_first("table"):
        # A page about biscuits, or a policy's section on consent, has such a name too.
        is_styled = re.search(
            r"banner|notice|bar\b|popup|modal|window|law|onetrust|cookie.?consent", name, re.I
        )
        if is_styled or node.css_first("button, input, [role=button], [onclick]"):
            return True
    is_a_footer = _FOOTER.search(name) and not any(one.tag in ("main", "article") for one in _ancestors(node))
    return bool(is_a_footer or (_MENU.search(name) and _linked_share(node) > 0.6 and "collapse" not in name))


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    while node.parent:
        node = node.parent
        yield node


def _linked_share(node: LexborNode) -> float:
    """The share of an element's letters that are in links to somewhere else."""
    links = node.css("a[href]:not([href^='tel:'], [href^='mailto:'], [aria-expanded], [data-toggle])")
    linked, whole = (len(re.sub(r"\W", "", text)) for text in ("".join(a.text() for a in links), node.text()))
    return linked / max(whole, 1)


def _keep_only(body: LexborNode, kept: set[int]) -> None:
    """Remove all but these elements and those that hold them."""
    holders = {one.mem_id for node in body.traverse() if node.mem_id in kept for one in _ancestors(node)}
    todo = [body]
    while todo:
        children = [child for child in todo.pop().iter(include_text=True) if child.mem_id not in kept]
        todo += [child for child in children if child.mem_id in holders]
        _remove([child for child in children if child.mem_id not in holders])
