// The sources of one request: all of their text, searchable, and folded around the marked parts when long.

import { counted, fill, h, kbd, notice, number, written } from "./dom.js";

const WHOLE = 1500; // characters; a source up to this long is never folded
const AROUND = 160; // characters shown on each side of a mark
const STEP = 20000; // characters that one press unfolds
const MOST_HITS = 200;
const KINDS = { document: "Document", tool: "Tool result", instructions: "System prompt" };

/** Returns the panel's element, and the functions that its keys call. */
export function sourcesPanel({ sources, notes }) {
  const views = sources.map((source) => ({ source, hits: [], opened: [], body: written() }));
  const found = h("span.quiet", { role: "status" });
  const input = h("input", {
    type: "search",
    "aria-label": "Search the sources",
    placeholder: "Search the sources",
    oninput: search,
    onkeydown,
  });
  const list = h(
    "div.source-list",
    { tabindex: 0, role: "group", "aria-label": "The text of the sources" },
    views.map(card),
  );
  const element = h(
    "section.card.sources",
    { "aria-label": "Sources" },
    h(
      "div.sources-head",
      {},
      h("div.between", {}, h("h2.caption", {}, sources.length > 1 ? `${sources.length} sources` : "Sources"), found),
      sources.length > 0 && h("div.search", {}, input, kbd("/")),
      notes.map((note) => notice(note)),
      !sources.length &&
        !notes.length &&
        h("p.quiet", {}, "The assistant had no sources for this question, and answered from its own knowledge."),
    ),
    sources.length > 0 && list,
  );
  let at = -1;

  function search() {
    const words = input.value
      .trim()
      .split(/\s+/)
      .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    const pattern = words[0] && new RegExp(words.join("\\s+"), "gi");
    let total = 0;
    for (const view of views) {
      view.hits = [];
      for (const hit of pattern ? view.source.text.matchAll(pattern) : []) {
        if (total++ < MOST_HITS) view.hits.push([hit.index, hit.index + hit[0].length]);
      }
      draw(view);
    }
    const hint = views.some((view) => view.source.marks.length) ? "Highlights are only a place to start" : "";
    const shown = total > MOST_HITS ? `, the first ${MOST_HITS} shown` : "";
    found.textContent = !pattern ? hint : total ? `${number(total)} found${shown}` : "Nothing found";
    at = -1;
    if (total) step(1);
  }

  /** Go to the next or the previous search hit, or highlight if there is no search. */
  function step(by) {
    const all = [...list.querySelectorAll(input.value.trim() ? "mark.hit" : "mark")];
    if (!all.length) return;
    list.querySelector(".current")?.classList.remove("current");
    at = (Math.max(at, -1 - Math.min(by, 0)) + by + all.length) % all.length;
    all[at].classList.add("current");
    all[at].scrollIntoView({ block: "nearest" });
  }

  function onkeydown(event) {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") (event.preventDefault(), list.focus({ preventScroll: true }));
  }

  search();
  return { element, keys: { "/": () => input.select() ?? input.focus(), j: () => step(1), k: () => step(-1) } };
}

function card({ source, body }) {
  const title = h("h3", {}, h("bdi", {}, source.title), h("span.tag", {}, KINDS[source.kind]));
  return h("article.source", {}, title, source.note && notice(source.note), body);
}

function draw(view) {
  const { text } = view.source;
  const parts = [];
  let at = 0;
  for (const [start, end] of [...visible(view), [text.length, text.length]]) {
    if (start > at) parts.push(fold(view, at, start));
    parts.push(highlighted(view, start, end));
    at = end;
  }
  fill(view.body, parts);
}

/** The spans to show, in order. A gap that is too short to be worth a button is shown too. */
function visible({ source: { text, marks }, hits, opened }) {
  if (text.length <= WHOLE) return [[0, text.length]];
  const wanted = [...marks, ...hits].map((span) => widened(text, span));
  const spans = [
    [0, 0],
    ...(wanted.length ? wanted : [widened(text, [0, AROUND])]),
    ...opened,
    [text.length, text.length],
  ];
  const joined = [];
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start - last[1] < AROUND) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

/** A span with some text on each side, out to a line's end if one is near, or else to a word's. */
function widened(text, [start, end]) {
  const [from, to] = [Math.max(start - AROUND, 0), Math.min(end + AROUND, text.length)];
  const before = text.slice(Math.max(from - AROUND, 0), from);
  const after = text.slice(to, to + AROUND);
  const gapIn = (part) => (part.includes("\n") ? "\n" : " ");
  return [from - before.length + before.lastIndexOf(gapIn(before)) + 1, to + after.indexOf(gapIn(after)) + 1];
}

function fold(view, start, end) {
  const onclick = () => {
    // Above the first mark, the text just before it is what the reader wants.
    view.opened.push(start ? [start, Math.min(start + STEP, end)] : [Math.max(end - STEP, 0), end]);
    view.body.closest(".source-list").focus({ preventScroll: true });
    draw(view);
  };
  return h("button.fold", { onclick }, `Show more (about ${counted(Math.ceil((end - start) / 60) * 10, "word")} here)`);
}

function highlighted({ source: { text, marks }, hits }, start, end) {
  const edges = [...new Set([start, end, ...marks.flat(), ...hits.flat()])]
    .filter((n) => start <= n && n <= end)
    .sort((a, b) => a - b);
  return edges.slice(1).map((to, i) => {
    const piece = text.slice(edges[i], to);
    const isIn = (spans) => spans.some(([a, b]) => a < to && to <= b);
    return isIn(hits) ? h("mark.hit", {}, piece) : isIn(marks) ? h("mark", {}, piece) : piece;
  });
}
