"""A web page gives its content, and nothing that surrounds it or is hidden."""

import pytest

import mstack
from mstack.text.documents.extract import read
from tests.readers.saving import said, saved

BODY = "<h1>Bike hire</h1><p>Helmets are free.</p>"


@pytest.mark.parametrize(
    "around",
    [
        "<nav><a href=/a>Free locks</a></nav>",
        "<div role=navigation>Free locks</div>",
        "<header><p>Free locks</p></header>",
        "<footer>Free locks</footer>",
        "<aside>Free locks</aside>",
        "<div id=footer>Free locks</div>",
        "<div class='cookie-banner'>We use cookies.</div>",
        "<div id=cookies>We use cookies. <button>Accept</button></div>",
        "<div>This site uses cookies to count visits. <button>Accept</button></div>",
        "<p class=cookies>We use cookies.</p>",
        "<div class=x1><span>We use cookies to count visits.</span><a href=#>Got it</a></div>",
        "<div class=navbar><span>Free locks for everyone</span><a href=/>Home</a></div>",
        "<div class=footer-wrap>Free locks</div>",
        "<div role=dialog>Free locks</div>",
        "<ul class=main-menu><li><a href=/a>Free locks</a><li><a href=/b>Shop</a></ul>",
        "<div><a href=/>Home</a> | <a href=/a>Free locks</a></div>",
        "<p style='color:red; display: none'>Free locks</p><p hidden>Free locks</p><p><del>Free locks</del></p>",
        "<script>'Free locks'</script><template><p>Free locks</p></template><!-- Free locks -->",
    ],
)
@pytest.mark.parametrize(
    "frame", ["{}", "<main>{}</main>", "<div class='page has-sidebar'><article>{}</article></div>"]
)
def test_what_surrounds_the_content_is_left_out(around, frame):
    assert said(saved("a.html", around + frame.format(BODY))) == ["Bike hire", "Helmets are free."]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Closed today.", ["Closed today."]),
        ("<details><summary>Dogs?</summary>They ride free.</details>", ["Dogs?", "They ride free."]),
        (
            "<button aria-controls=a>Dogs?</button><div id=a hidden>They ride free.</div>",
            ["Dogs?", "They ride free."],
        ),
        ("<ul><li>Locks<ul><li>Chain</ul><li><p>Lamps</ul>", ["Locks", "Chain", "Lamps"]),
        ("<dl><dt>Deposit<dd><p>£50<dt>Age<dd>16</dl>", ["Deposit: £50", "Age: 16"]),
        ("<ul class=menu><li>Soup £4<li>Pie £6</ul>", ["Soup £4", "Pie £6"]),
        ("<div class=cookie><p>Oat cookies cost £2.</p></div>", ["Oat cookies cost £2."]),
        (
            "<div class=product><p>Oat cookies cost £2.</p><button>Buy</button></div>",
            ["Oat cookies cost £2.", "Buy"],
        ),
        ("<section id=consent><p>Riders sign a form.</p></section>", ["Riders sign a form."]),
        (
            "<article><header>Updated in May</header><aside>Bring ID.</aside><footer>Prices include tax.</footer></article>",
            ["Updated in May", "Bring ID.", "Prices include tax."],
        ),
        ("<header><h1>Hire</h1><nav>Home</nav></header><main>Open daily.</main>", ["Hire", "Open daily."]),
        (
            "<main>Open daily.</main><div><details><summary>Dogs?</summary>Yes.</details></div>",
            ["Open daily.", "Dogs?", "Yes."],
        ),
        ("<h1>Terms</h1><p>We use cookies to count visits.", ["Terms", "We use cookies to count visits."]),
        ("<div><h1>Hire</h1></div><div><p>Open daily.<p>© Spoke</div>", ["Hire", "Open daily.", "© Spoke"]),
        (
            "<div><h2>Hire</h2><p>Open daily.</div><div><p>© Spoke</p>Free locks</div>",
            ["Hire", "Open daily."],
        ),
        ("<main></main><p>Open daily.", ["Open daily."]),
        ("<form><div>Open daily.</div></form>", ["Open daily."]),
        (
            "<p>Mon: 9 to 5<br>Tue: closed<p>It holds 10<sup>6</sup> litres.",
            ["Mon: 9 to 5", "Tue: closed", "It holds 10^6 litres."],
        ),
        (
            "<table><tr><td><h1>Hire</h1><p>Open daily.<td><p>Ring us.</table>",
            ["Hire", "Open daily.", "Ring us."],
        ),
        ("<table><tr><th>Deposit<td>£50<tr><th>Age<td>16</table>", ["Deposit: £50.", "Age: 16."]),
        (
            "<table><tr><th>Bike<th>Old<th>Day<tr><td>Racer<td style=text-decoration:line-through>£9<td><s>£30</s> £22</table>",
            ["For Bike Racer, the Day is £22."],
        ),
        (
            "<table><tr><th>Bike<th hidden>Id<th>Day<tr><td>Racer<td>£22</table>",
            ["For Bike Racer, the Day is £22."],
        ),
        (
            "<div role=table><div role=row><span role=columnheader>Bike</span><span role=columnheader>Day</span></div><div role=row><span role=cell>Racer</span><span role=cell>£22</span></div></div>",
            ["For Bike Racer, the Day is £22."],
        ),
        ("<div>" * 3000 + "Open daily.", ["Open daily."]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_real_content_is_kept(content, expected):
    assert said(saved("a.html", content)) == expected


def test_prose_beside_the_main_content_is_named_as_unread():
    found = read(saved("a.html", f"<nav>Home.</nav><div>Closed on 3 May.</div><main>{BODY}</main>"))
    assert "May" not in found.text and ["Closed on 3 May." in one.why for one in found.unread] == [True]
    assert not read(saved("b.html", f"<main>{BODY}</main><footer><p>All rights reserved.</footer>")).unread


def test_a_list_keeps_its_numbers():
    page = saved("a.html", "<ol start=3><li><p>Book<ol type=a><li>Pay<li>Sign</ol><li value=9>Ride</ol>")
    assert mstack.extract(page) == "3. Book\na. Pay\nb. Sign\n9. Ride"
    assert said(page) == ["Book", "Pay", "Sign", "Ride"]
