// One logged request: what M-Stack decided and why, and a person's answer if it was withheld.

import { conversation, toolCalls, withSpans } from "./conversation.js";
import { announce, fill, h, heading, notice, percent, shortcuts, when, written } from "./dom.js";
import { sourcesPanel } from "./sources.js";

const VERDICTS = {
  contradicted: ["bad", "The sources say otherwise"],
  unsupported: ["warn", "Not found in the sources"],
  supported: ["good", "Backed by the sources"],
  unchecked: ["plain", "Not checked"],
};
const MOVES = {
  sample: "Wrote an answer",
  check: "Checked it",
  verify: "Asked the judge",
  revise: "Revised it",
  probe: "Asked again in other words",
  emit: "Passed it",
  abstain: "Withheld it",
};
const GIVERS = { user: "The user", review: "A reviewer", queue: "From the queue", file: "A file of labels" };

export function badge({ action, is_shadow }) {
  const [tone, text] = {
    emit: ["good", "Passed"],
    abstain: ["warn", is_shadow ? "Would be withheld" : "Withheld"],
    error: ["bad", "Failed"],
  }[action];
  return h(`span.badge.${tone}`, {}, text);
}

export function labelBadge({ verdict }) {
  const [tone, text] = { right: ["good", "Right"], wrong: ["bad", "Wrong"], unsure: ["plain", "Not sure"] }[verdict];
  return h(`span.badge.${tone}`, {}, text);
}

export async function decision(view) {
  const { id, ...listed } = view.params;
  const one = await view.api(`answers/${encodeURIComponent(id)}`);
  const back = view.link("answers", listed);
  const sources = sourcesPanel(one.item);
  const canAnswer = one.action === "abstain" && !one.is_erased;
  fill(
    view.root,
    h("a.back", { href: back }, listed.show === "queue" ? "Back to the queue" : "Back to the answers"),
    h(
      "div.between.label-head",
      {},
      heading(title(one)),
      h("span.buttons", {}, badge(one), h("span.quiet", {}, when(one.time))),
    ),
    h(
      "div.desk",
      {},
      h(
        "div.reading",
        {},
        !one.is_erased && [conversation(one.item), reply(one)],
        why(one),
        feedback(one),
        canAnswer && answerForm(view, one, listed),
      ),
      sources.element,
    ),
  ).classList.add("wide");
  shortcuts(view.signal, { ...sources.keys, escape: () => (location.hash = back) });
}

function title({ action, is_shadow }) {
  if (action === "abstain") return is_shadow ? "This answer would have been withheld" : "This answer was withheld";
  return action === "emit" ? "This answer passed" : "This request failed";
}

function reply({ checked, claims, sent, item, action, is_shadow }) {
  const claim = (text, index) =>
    h(`span.checked.${VERDICTS[claims[index].verdict][0]}`, { title: VERDICTS[claims[index].verdict][1] }, text);
  const caption = action === "abstain" && !is_shadow && checked !== sent ? "The withheld answer" : "The answer";
  return (
    (checked || item.tool_calls.length > 0) &&
    h(
      "section.card",
      {},
      h("h2.caption", {}, checked !== sent && is_shadow ? "The answer that M-Stack judged" : caption),
      withSpans(
        checked,
        claims.map((one) => one.span),
        claim,
      ),
      toolCalls(item),
      sent !== checked && [h("h2.caption", {}, "What the user got"), written(sent)],
    )
  );
}

function why({ claims, reason, confidence, guarantee, moves, id }) {
  const finding = ({ verdict, text, why, citations }) =>
    h(
      "li",
      {},
      h(`span.badge.${VERDICTS[verdict][0]}`, {}, VERDICTS[verdict][1]),
      written(text),
      why && h("p.quiet", {}, why),
      citations.map((cited) =>
        h(
          "blockquote",
          {},
          written(cited.text),
          !/^(\d+|\w+:\d+)$/.test(cited.doc_id) && h("cite.quiet", {}, cited.doc_id, cited.place && `, ${cited.place}`),
        ),
      ),
    );
  const fails = ({ verdict }) => verdict === "contradicted" || verdict === "unsupported";
  const [failing, others] = [claims.filter(fails), claims.filter((one) => !fails(one))];
  return h(
    "section.card.why",
    {},
    h("h2.caption", {}, "Why"),
    failing.length > 0 && h("ul.findings", {}, failing.map(finding)),
    h("p", {}, reason ?? "The reason was erased with the text."),
    confidence !== null &&
      h(
        "p.quiet",
        {},
        `M-Stack put the chance that it is right at ${percent(Math.floor(100 * confidence) / 100)}. `,
        guarantee ? "A certificate covers this request." : "No certificate covers this request.",
      ),
    others.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, failing.length ? "The other claims" : "Each claim"),
        h("ul.findings", {}, others.map(finding)),
      ),
    h(
      "details",
      {},
      h("summary", {}, "What M-Stack did"),
      h(
        "ol.moves",
        {},
        moves.map(({ move, why }) => h("li", {}, h("strong", {}, `${MOVES[move] ?? move}. `), why)),
      ),
      h("p.quiet", {}, "Request ", h("code", {}, id)),
    ),
  );
}

function feedback({ feedback, labels }) {
  const label = (one) =>
    h(
      "li",
      {},
      h("strong", {}, one.reviewer || "A reviewer"),
      " ",
      labelBadge(one),
      h("span.quiet", {}, " ", when(one.time)),
      one.note && h("blockquote", {}, written(one.note)),
    );
  const entry = ({ source, correct, reference, time }) =>
    h(
      "li",
      {},
      h("strong", {}, GIVERS[source] ?? source),
      correct !== null && `: ${correct ? "right" : "wrong"}`,
      h("span.quiet", {}, " · ", when(time)),
      reference?.map((text) => h("blockquote", {}, written(text))),
    );
  return (
    labels.length + feedback.length > 0 &&
    h(
      "section.card",
      {},
      h("h2.caption", {}, "What people said"),
      h("ul.findings", {}, labels.map(label), feedback.map(entry)),
    )
  );
}

function answerForm(view, one, listed) {
  const draftKey = `mstack.answer.${one.id}`;
  const text = h(
    "textarea",
    { id: "own", rows: 4, required: true, dir: "auto", oninput: () => localStorage.setItem(draftKey, text.value) },
    localStorage.getItem(draftKey),
  );
  const outcome = h("div");

  async function save(answer) {
    try {
      const { is_proposed } = await view.api("queue", {}, { id: one.id, answer });
      localStorage.removeItem(draftKey);
      const said = `Your answer is saved.${is_proposed ? " It is also proposed as a new source for this route." : ""}`;
      const next = listed.show === "queue" && (await view.api("queue")).answers[0];
      const onward = h(
        "a.button.primary",
        { href: view.link("answers", { ...listed, ...(next && { id: next.id }) }) },
        next ? "Next in the queue" : "Back to the list",
      );
      fill(form, notice(said, "good"), onward);
      announce(said);
      onward.focus();
    } catch (error) {
      fill(outcome, notice(error.message, "bad"));
    }
  }

  const form = h(
    "form.card",
    { onsubmit: (event) => (event.preventDefault(), save(text.value)) },
    h("h2.caption", {}, h("label", { for: "own" }, "Your answer")),
    text,
    outcome,
    h(
      "div.buttons",
      {},
      h("button.primary", { type: "submit" }, "Save my answer"),
      one.has_draft && h("button", { onclick: () => save(null) }, "The withheld answer is right"),
    ),
    h(
      "p.quiet.hint",
      {},
      "It is saved with the request, for your application to pass on. It does not count towards a certificate.",
    ),
  );
  return form;
}
