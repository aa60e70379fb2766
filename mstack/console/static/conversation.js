// The parts of a request that Label and Answers both show.

import { counted, h, written } from "./dom.js";

const OPEN_TURNS = 2;

/** The earlier turns, the user's question, and what the assistant did before it answered. */
export function conversation({ earlier, question, later, pictures }) {
  const turn = ({ role, text }) =>
    h(`div.turn.${role}`, {}, h("span.who", {}, role === "user" ? "User" : "Assistant"), written(text));
  const older = earlier.slice(0, -OPEN_TURNS);
  return h(
    "section.card.conversation",
    {},
    earlier.length > 0 && [
      h("h2.caption", {}, "Earlier in the conversation"),
      older.length > 0 && h("details", {}, h("summary", {}, counted(older.length, "older message")), older.map(turn)),
      earlier.slice(-OPEN_TURNS).map(turn),
    ],
    h("h2.caption", {}, "The question"),
    question ? h("div.question", {}, written(question)) : h("p.quiet", {}, "No question in words was recorded."),
    pictures.map((src) => h("img", { src, alt: "A picture that the user sent" })),
    later.map(turn),
  );
}

export const toolCalls = ({ tool_calls }) =>
  tool_calls.map((call) => h("div.turn", {}, h("span.who", {}, "Calls"), written(call)));

/** A text in which each span is replaced by what `made(its text, its index)` returns. */
export function withSpans(text, spans, made) {
  const parts = [];
  let at = 0;
  for (const [index, [start, end]] of [...spans.entries()].sort((a, b) => a[1][0] - b[1][0])) {
    parts.push(text.slice(at, start), made(text.slice(Math.max(at, start), end), index));
    at = Math.max(at, end);
  }
  return written(parts, text.slice(at));
}
