// The answer that a reviewer judges. Where the route caps claims, each claim can be marked as wrong.

import { toolCalls, withSpans } from "./conversation.js";
import { announce, h } from "./dom.js";

const DIGITS_MS = 700;

/** Returns the card's element, the indexes of the `marked` claims, and the function for a digit's key. */
export function answerToJudge(item, markedBefore, onchange) {
  const wrong = new Set(markedBefore);
  const claims = [];
  let typed = {};

  function claim(text, index) {
    const onkeydown = (event) => [" ", "Enter"].includes(event.key) && (event.preventDefault(), toggle(index));
    const state = {
      role: "checkbox",
      "aria-checked": `${wrong.has(index)}`,
      "aria-label": `Claim ${index + 1} is wrong: ${text}`,
    };
    claims[index] = h(
      "span.claim",
      { ...state, tabindex: 0, "data-number": index + 1, onclick: () => toggle(index), onkeydown },
      text,
    );
    return claims[index];
  }

  function toggle(index) {
    if (!claims[index]) return;
    if (!wrong.delete(index)) wrong.add(index);
    claims[index].setAttribute("aria-checked", wrong.has(index));
    announce(`Claim ${index + 1} is ${wrong.has(index) ? "marked as wrong" : "no longer marked"}`);
    onchange();
  }

  /** A digit soon after another makes one number with it, if there is such a claim. */
  function typeDigit(digit) {
    const joined = 10 * typed.number + digit;
    const isJoined = Date.now() - typed.time < DIGITS_MS && joined <= claims.length;
    if (isJoined) toggle(typed.number - 1);
    typed = { number: isJoined ? joined : digit, time: Date.now() };
    toggle(typed.number - 1);
  }

  const hint = "If only some claims are wrong, click them or type their numbers, and then choose Wrong.";
  const element = h(
    "section.card.answer",
    {},
    h("h2.caption", {}, "The answer to judge"),
    withSpans(item.answer, item.claims, claim),
    toolCalls(item),
    item.claims.length > 0 && h("p.quiet.hint", {}, hint),
  );
  return { element, typeDigit, marked: () => [...wrong].sort((a, b) => a - b) };
}
