// What the Label page tells a reviewer: at the start, at the end, and when asked for help.

import { ask, empty, fill, h, heading } from "./dom.js";

export const VERDICTS = {
  right: [
    "Right",
    "R",
    "It answers the question, and all that it states is true and agrees with any sources. Courtesies do not count.",
  ],
  wrong: ["Wrong", "W", "Some part is false or made up, or would mislead the user."],
  unsure: ["Not sure", "S", "You cannot tell. To be safe it counts as wrong, and another reviewer may be asked."],
};
const KEYS = [
  ["U", "Undo your last label"],
  ["N", "Write a note. Enter keeps it"],
  ["/", "Search the sources. Enter finds the next, and Esc leaves"],
  ["J  K", "Go to the next or the previous highlight"],
  ["1, 2 …", "Mark that claim as wrong, where claims are numbered"],
];
const NOTHING_LEFT = {
  "no traffic": [
    "There is nothing to label yet",
    "Answers appear here once the assistant has been asked questions that a certificate can rest on.",
  ],
  "needs traffic": [
    "You have labelled all there is for now",
    "More will appear as the assistant is asked more questions.",
  ],
  done: ["The labelling is done", "Thank you. All the labels that were planned for this route are in."],
  outdated: [
    "Labelling is paused",
    "The route has changed, so its answers have to be checked again first. All labels are kept.",
  ],
  spent: ["Labelling is paused", "These answers cannot be tested again. New traffic is needed first."],
};

const meanings = () =>
  h(
    "dl.keys",
    {},
    Object.values(VERDICTS).map(([title, key, meaning]) => [
      h("dt", {}, h("kbd", {}, key)),
      h("dd", {}, h("strong", {}, `${title}. `), meaning),
    ]),
  );

/** Explain the work, and call `begin` with the reviewer's name. */
export function welcome(view, known, begin) {
  const input = h("input", {
    id: "name",
    value: known,
    required: true,
    maxlength: 60,
    pattern: ".*\\S.*",
    autocomplete: "name",
  });
  const start = h("button.primary", { type: "submit" }, "Start labelling");
  const onsubmit = (event) => {
    event.preventDefault();
    begin(view.session.name ?? input.value.trim());
  };
  const form = h(
    "form.card.small",
    { onsubmit },
    heading("Is the assistant right?"),
    h(
      "p",
      {},
      "You will see real questions, each with the assistant's answer and its sources. Press one key for each.",
    ),
    meanings(),
    h(
      "p.quiet",
      {},
      "What M-Stack thought of an answer is hidden, so that it cannot sway you. Each label is saved at once, and you can stop at any time.",
    ),
    !view.session.name && [h("label", { for: "name" }, "Your name"), input],
    start,
  );
  fill(view.root, form);
  (view.session.name ? start : input).focus({ preventScroll: true });
}

export function nothingLeft(view, tally, again = view.reload, goOn = null) {
  const words = NOTHING_LEFT[tally.state] ?? [
    "Nothing is left for you right now",
    "Other reviewers have the remaining answers open. Look again in a few minutes.",
  ];
  const onward =
    view.session.role === "admin" && h("a.button.primary", { href: view.link("progress") }, "See the progress");
  return empty(
    ...words,
    h("div.buttons", {}, onward, h("button", { onclick: goOn ?? again }, goOn ? "Label more anyway" : "Look again")),
  );
}

export function help() {
  const onchange = ({ target }) =>
    target.checked ? localStorage.removeItem("mstack.no-keys") : localStorage.setItem("mstack.no-keys", "1");
  ask("How to label", [
    meanings(),
    h(
      "dl.keys",
      {},
      KEYS.map(([key, meaning]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, meaning)]),
    ),
    h("p.quiet", {}, "Highlights come from matching words alone. They can miss what matters, so search when in doubt."),
    h(
      "label.check",
      {},
      h("input", { type: "checkbox", checked: !localStorage.getItem("mstack.no-keys"), onchange }),
      "Use these keys",
    ),
  ]);
}
