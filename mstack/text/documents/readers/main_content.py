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
_BANNER = re.compile(r"banner|notice|bar\b|popup|modal|window|law|onetrust|cookie.?consent", re.I)
_PRICE = re.compile(r"[$€£¥]")
_MENU = re.compile(r"nav|menu|breadcrumb|sidebar|header|footer|skip|share|social|related|\btoc\b", re.I)
_EDGE = re.compile(  # a div that stands for a <nav> or a <footer>
    r"(?:^|\s)(?:site|page|global|main|top)?[-_]?(?:footer|nav|navbar|navigation)"
    r"(?:[-_]*(?:wrap|wrapper|container|inner|area|bottom))?(?:\s|$)",
    re.I,
)
_USES_COOKIES = re.compile(r"\b(?:uses?|use of|accept(?:ing)?)(?: \w+)? cookies", re.I)
_COPYRIGHT = re.compile(r"©|\bcopyright (?:\(c\) )?\d{4}|\(c\) \d{4}", re.I)
_SUBSTANCE = f"{_CONTENT}, h2, table, details, dl"


def _remove(nodes: list[LexborNode]) -> None:
    for node in reversed(nodes):
        is_gone = (
            "hidden" in node.attributes or "none" in (node.attributes.get("style") or "")
            if node.is_element_node
            else True
        )
        if node.tag in ("td", "th") and not is_gone:  # its neighbours must keep their columns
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


def remove_surroundings(body: LexborNode) -> list[str]:
    """Remove navigation, cookie notices, and the site's header, footer and sidebars.

    It returns the paragraphs that went only because they stand beside the main content.
    """
    _remove([node for node in body.css(_AROUND) if not node.css_first(_CONTENT)])
    inner = {node.mem_id for node in body.css(f":is({_MAIN}, article, section, blockquote) :is({_EDGES})")}
    _remove([node for node in body.css(_EDGES) if node.mem_id not in inner and not node.css_first(_CONTENT)])
    named = body.css(":is(div, section, ul, ol, p, table, form, a, header, footer, aside):is([class], [id])")
    _remove([node for node in named if _is_named_as_surrounding(node)])
    around = (one for button in body.css("button") for one in itertools.islice(_ancestors(button), 2))
    _remove([node for node in {one.mem_id: one for one in around}.values() if _tells_of_cookies(node)])
    title = body.css_first("h1") or body.css_first("h2")
    _remove(list(_unnamed_edges(title)) if title else [])
    if any(node.text().strip() for node in body.css(_MAIN)):  # beside it, only what is plainly content stays
        return _keep_only(
            body, {node.mem_id for node in body.css(f"{_CONTENT}, section, table, details, dl")}
        )
    if title:  # with no markup to go by, links above the title are a menu
        above = itertools.takewhile(lambda node: node.mem_id != title.mem_id, body.traverse())
        menus = [node for node in above if node.tag in ("ul", "div", "p", "td") and len(node.css("a")) > 1]
        _remove([node for node in menus if _linked_share(node) > 0.9 and not node.css_first(title.tag or "")])
    return []


def _unnamed_edges(title: LexborNode) -> Iterator[LexborNode]:
    """The cookie notices and footers that only their words give away, among the blocks around the title's."""
    has_content, is_a_policy = False, re.search("cookie|privacy", title.text(), re.I)
    for holder in itertools.takewhile(lambda node: node.tag != "body", [title, *_ancestors(title)]):
        blocks = [node for node in holder.parent.iter() if node.text().strip()] if holder.parent else []
        is_after = False
        for at, node in enumerate(blocks):
            is_minor = node.tag in ("div", "p") and not (node.css_first(_SUBSTANCE) or _is_inside(node))
            text = _text(node) if is_minor else ""
            is_apart = not is_after or (node.tag == "div" and node.css_first("a, button"))
            is_a_notice = is_apart and _USES_COOKIES.search(text) and not is_a_policy
            is_a_footer = has_content and is_after and at >= len(blocks) - 2 and _COPYRIGHT.search(text)
            if (is_a_notice or is_a_footer) and len(text) < 600 and not _PRICE.search(text):
                yield node
            elif is_after:
                has_content = True
            is_after = is_after or node.mem_id == holder.mem_id


def _text(node: LexborNode) -> str:
    return " ".join(node.text(separator=" ").split())


def _is_named_as_surrounding(node: LexborNode) -> bool:
    name = f"{node.attributes.get('class') or ''} {node.id or ''}"
    if not (_NOTICE.search(name) or _MENU.search(name)) or node.css_first(_CONTENT):
        return False
    if _NOTICE.search(name) and len(node.text()) < 2000 and not node.css_first("table"):
        # A page about biscuits, or a policy's section on consent, has such a name too.
        is_plain = _tells_of_cookies(node) and not node.css_first("h2, h3, h4")
        if (
            is_plain
            or _BANNER.search(name)
            or (node.css_first("button, input, [onclick]") and not _PRICE.search(node.text()))
        ):
            return True
    is_an_edge = _EDGE.search(name) and not (
        _is_inside(node) or node.css_first("[role=tab], [data-toggle=tab]")
    )
    return bool(is_an_edge or (_MENU.search(name) and _linked_share(node) > 0.6 and "collapse" not in name))


def _tells_of_cookies(node: LexborNode) -> bool:
    """Whether an element is a short text on cookies, with no price, that stands outside the content."""
    if node.tag in ("body", "html", "main", "article") or _is_inside(node) or node.css_first(_CONTENT):
        return False
    text = " ".join(node.text().split())
    return len(text) < 600 and "cookies" in text.lower() and not _PRICE.search(text)


def _is_inside(node: LexborNode) -> bool:
    return any(one.tag in ("main", "article") for one in _ancestors(node))


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    while node.parent:
        node = node.parent
        yield node


def _linked_share(node: LexborNode) -> float:
    """The share of an element's letters that are in links to somewhere else."""
    links = node.css("a[href]:not([href^='tel:'], [href^='mailto:'], [aria-expanded], [data-toggle])")
    linked, whole = (len(re.sub(r"\W", "", text)) for text in ("".join(a.text() for a in links), node.text()))
    return linked / max(whole, 1)


def _keep_only(body: LexborNode, kept: set[int]) -> list[str]:
    """Remove all but these elements and those that hold them. Return the paragraphs of prose that went."""
    holders = {one.mem_id for node in body.traverse() if node.mem_id in kept for one in _ancestors(node)}
    todo, prose = [body], []
    while todo:
        children = [child for child in todo.pop().iter(include_text=True) if child.mem_id not in kept]
        todo += [child for child in children if child.mem_id in holders]
        gone = [child for child in children if child.mem_id not in holders]
        texts = (_text(one) for child in gone if child.is_element_node for one in child.css("p, div, li"))
        prose += [text for text in texts if text.endswith((".", "。"))]
        _remove(gone)
    return prose
