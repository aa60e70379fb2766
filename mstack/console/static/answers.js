// Answers: the log as a list that can be searched, and the queue of withheld questions.

import { badge, decision, labelBadge } from "./decision.js";
import { counted, empty, fill, h, heading, kbd, notice, number, shortcuts, when } from "./dom.js";

const TABS = { "": "All", emit: "Passed", abstain: "Withheld", error: "Failed", queue: "Queue", labelled: "Labelled" };
// The tabs that are no search: the words above each, and those for when it is empty.
const LISTS = {
  queue: [
    (n) => `${counted(n, "withheld question")} for a person to answer, highest stakes first.`,
    "The queue is empty",
    "When M-Stack withholds an answer, the question waits here for a person.",
  ],
  labelled: [
    (n) => `${number(n)} labelled. Those with a note, a doubt or a disagreement come first.`,
    "Nothing is labelled yet",
    "Labels and reviewers' notes will be listed here.",
  ],
};
const ENOUGH = 30; // a search reads on until it has found this many more
const HIGH_STAKES = 0.75;

export async function answers(view) {
  if (view.params.id) return decision(view);
  const show = Object.hasOwn(TABS, view.params.show) ? view.params.show : "";
  const isOwnList = show in LISTS;
  const [list, foot, status] = [h("ol.rows"), h("div.foot"), h("p.quiet", { role: "status" })];
  const input = h("input", {
    type: "search",
    value: view.params.words,
    maxlength: 200,
    "aria-label": "Search the answers",
    placeholder: "Search by words, or paste an id",
    oninput: typed,
  });
  const here = (more) =>
    view.link(
      "answers",
      Object.fromEntries(Object.entries({ show, words: input.value.trim(), ...more }).filter(([, value]) => value)),
    );
  const tabs = h("nav.tabs", { "aria-label": "Which answers" });
  let search, timer;

  function typed() {
    clearTimeout(timer);
    search = null;
    list.setAttribute("aria-busy", "true");
    timer = setTimeout(() => view.signal.aborted || (history.replaceState(null, "", here()), start()), 200);
  }

  function start() {
    fill(
      tabs,
      Object.entries(TABS).map(([one, title]) =>
        h("a", { href: here({ show: one }), "aria-current": one === show && "page" }, title),
      ),
    );
    return more((search = { words: input.value.trim(), next: {}, read: 0, found: 0 }));
  }

  /** Add the next page. Each call of the server reads a part of the log, so matches show as they are found. */
  async function more(own) {
    const before = own.found;
    fill(foot);
    try {
      do {
        const page = await (isOwnList
          ? view.api(show, own.next)
          : view.api("answers", { words: own.words, action: show, ...own.next }));
        if (own !== search) return;
        if (!own.found) fill(list);
        list.append(...page.answers.map((one) => row(one, here({ id: one.id }))));
        Object.assign(own, {
          next: page.next,
          total: page.total ?? own.total,
          read: own.read + page.read,
          found: own.found + page.answers.length,
        });
        if (!isOwnList) status.textContent = `Searching… ${number(own.read)} of ${number(own.total)} read`;
      } while (own.next && own.found - before < ENOUGH);
      status.textContent = summary(own);
      fill(foot, own.next && h("button", { onclick: () => more(own) }, "Show more"), !own.found && nothing(own));
      if (before) list.children[before]?.firstChild.focus();
    } catch (error) {
      if (own === search)
        fill(foot, notice(error.message, "bad"), h("button", { onclick: () => more(own) }, "Try again"));
    }
    if (own === search) list.setAttribute("aria-busy", "false");
  }

  function summary({ words, total, found, next }) {
    if (!found) return "";
    if (isOwnList) return LISTS[show][0](total);
    return words || show
      ? `${next ? "The newest " : ""}${number(found)} found.`
      : `${counted(total, "answer")}, newest first.`;
  }

  function nothing({ words, total }) {
    if (isOwnList) return empty(...LISTS[show].slice(1));
    if (!total)
      return empty(
        "No questions have come in yet",
        "Every question that passes through this route will be listed here.",
      );
    return empty(
      "Nothing found",
      words ? "No question or answer here has all of those words. Try fewer." : "No answer has ended this way.",
    );
  }

  function move(by) {
    const links = [...list.querySelectorAll("a")];
    links[Math.max(links.indexOf(document.activeElement) + by, 0)]?.focus();
  }

  fill(
    view.root,
    heading("Answers"),
    h("div.between.filters", {}, tabs, !isOwnList && h("div.search", {}, input, kbd("/"))),
    status,
    list,
    foot,
  );
  shortcuts(view.signal, { "/": () => input.focus(), j: () => move(1), k: () => move(-1) });
  start();
}

function row(one, href) {
  const question = one.is_erased ? "The text was erased" : one.question || "No question was recorded";
  return h(
    "li",
    {},
    h(
      "a",
      { href },
      h(
        "span.row-text",
        {},
        h("strong", { dir: "auto" }, question),
        h("span.quiet", { dir: "auto" }, one.reply),
        one.labels?.map(({ reviewer, note }) => note && h("span", { dir: "auto" }, `${reviewer}: ${note}`)),
      ),
      h(
        "span.row-facts",
        {},
        h(
          "span.buttons",
          {},
          one.stakes >= HIGH_STAKES && h("span.badge", {}, "High stakes"),
          one.labels?.map(labelBadge) ?? badge(one),
        ),
        h("span.quiet", {}, when(one.time)),
      ),
    ),
  );
}
