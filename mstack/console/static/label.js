// Label: one answer at a time, and one key for each. The page moves on only once the server has the label.

import { conversation, toolCalls, withSpans } from "./conversation.js";
import { announce, ask, empty, fill, h, heading, kbd, notice, number, shortcuts } from "./dom.js";
import { sourcesPanel } from "./sources.js";

const NAME = "mstack.reviewer";
const VERDICTS = {
  right: ["Right", "R", "It answers the question, and the sources back all that it states. Courtesies do not count."],
  wrong: ["Wrong", "W", "Some part is false, is not backed by the sources, or would mislead the user."],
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
  "no traffic": ["There is nothing to label yet", "Answers appear here once the assistant has been asked questions that a certificate can rest on."],
  "needs traffic": ["You have labelled all there is for now", "More will appear as the assistant is asked more questions."],
  done: ["The labelling is done", "Thank you. All the labels that were planned for this route are in."],
  outdated: ["Labelling is paused", "The route has changed, so its answers have to be checked again first. All labels are kept."],
  spent: ["Labelling is paused", "These answers cannot be tested again. New traffic is needed first."],
};
const DIGITS_MS = 700;
const TALLY_AFTER_MS = 1500; // counting is slower than labelling, so it waits for a pause

export async function label(view) {
  const tally = await view.api("labels");
  const name = view.session.name ?? localStorage.getItem(NAME);
  if (tally.state === "no traffic") return fill(view.root, h("div.small", {}, heading("Label"), nothingLeft(view, tally)));
  // A task that is handed out counts as wrong until it has a label, so merely looking must not take one.
  if (name && sessionStorage.getItem(startedKey(view))) return work(view, name, tally);
  welcome(view, name, tally);
}

const startedKey = (view) => `mstack.started.${JSON.stringify(view.scope)}`;

const meanings = () =>
  h("dl.keys", {}, Object.values(VERDICTS).map(([title, key, meaning]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, h("strong", {}, `${title}. `), meaning)]));

function welcome(view, known, tally) {
  const input = h("input", { id: "name", value: known, required: true, maxlength: 60, pattern: ".*\\S.*", autocomplete: "name" });
  const start = h("button.primary", { type: "submit" }, "Start labelling");
  const onsubmit = (event) => {
    event.preventDefault();
    if (!view.session.name) localStorage.setItem(NAME, input.value.trim());
    sessionStorage.setItem(startedKey(view), "1");
    work(view, view.session.name ?? input.value.trim(), tally);
  };
  const form = h(
    "form.card.small",
    { onsubmit },
    heading("Is the assistant right?"),
    h("p", {}, "You will see real questions, each with the assistant's answer and its sources. Press one key for each."),
    meanings(),
    h("p.quiet", {}, "What M-Stack thought of an answer is hidden, so that it cannot sway you. Each label is saved at once, and you can stop at any time."),
    !view.session.name && [h("label", { for: "name" }, "Your name"), input],
    start,
  );
  fill(view.root, form);
  (view.session.name ? start : input).focus({ preventScroll: true });
}

function nothingLeft(view, tally, again = view.reload, goOn = null) {
  const words = NOTHING_LEFT[tally.state] ?? ["Nothing is left for you right now", "Other reviewers have the remaining answers open. Look again in a few minutes."];
  const onward = view.session.role === "admin" && h("a.button.primary", { href: view.link("progress") }, "See the progress");
  return empty(...words, h("div.buttons", {}, onward, h("button", { onclick: goOn ?? again }, goOn ? "Label more anyway" : "Look again")));
}

async function work(view, reviewer, tally) {
  const draftKey = `mstack.draft.${JSON.stringify([reviewer, view.scope])}`;
  const sent = new Map(); // the note and claims of each task labelled here, for undo
  let task = null, panel = null, wrongClaims = new Set(), isBusy = false, pastPlan = false, typed = {}, tallyTimer;

  const [count, meter, desk, problem, last] = [h("span.quiet"), h("progress", { "aria-label": "Labels so far" }), h("div.desk"), h("div"), h("span.last.quiet")];
  const note = h("input", { "aria-label": "Note", placeholder: "Add a note", maxlength: 2000, oninput: keepDraft, onkeydown: leaveNote });
  const verdicts = Object.entries(VERDICTS).map(([verdict, [title, key]]) =>
    h(`button.verdict.${verdict}`, { onclick: () => give(verdict), "aria-keyshortcuts": key }, title, kbd(key)),
  );
  const title = heading("Is this answer right?");
  const who = view.session.name ? h("span.quiet", {}, reviewer) : h("button.plain", { onclick: rename, title: "Change the name" }, reviewer);
  const undoButton = h("button", { onclick: undo, "aria-keyshortcuts": "U" }, "Undo", kbd("U"));
  fill(
    view.root,
    h("div.between.label-head", {}, title, h("div.tally", {}, count, meter, who, h("button.plain", { onclick: help }, "Help", kbd("?")))),
    desk,
    h("section.bar", { "aria-label": "Your label" }, problem, h("div.bar-row", {}, h("div.verdicts", {}, verdicts), h("div.search.note", {}, note, kbd("N")), last, undoButton)),
  );

  /** Run one exchange with the server. Keys do nothing meanwhile, and a failure leaves the page as it was. */
  async function exchange(failure, act) {
    if (isBusy) return;
    desk.setAttribute("aria-busy", (isBusy = true));
    fill(problem);
    try {
      await act();
    } catch (error) {
      if (error.status === 401) view.reload();
      fill(problem, notice(`${failure} ${error.message}`, "bad"));
    }
    desk.setAttribute("aria-busy", (isBusy = false));
  }

  async function next() {
    try {
      await draw(await view.api("labels/next", {}, { reviewer, past_plan: pastPlan }));
    } catch (error) {
      replace(null, empty("The next answer could not be loaded", notice(error.message, "bad"), h("button.primary", { onclick: again }, "Try again")));
    }
  }

  function again() {
    return exchange("", next);
  }

  function goOn() {
    pastPlan = true;
    again();
  }

  function give(verdict) {
    if (!task) return;
    if (verdict === "right" && wrongClaims.size) return fill(problem, notice("A claim is marked as wrong. Unmark it, or choose Wrong.", "bad"));
    exchange("Your label was not saved.", async () => {
      const wrong_claims = verdict === "wrong" ? [...wrongClaims].sort((a, b) => a - b) : [];
      await view.api("labels", {}, { reviewer, task, verdict, note: note.value, wrong_claims });
      sent.set(task, draft());
      localStorage.removeItem(draftKey);
      say(`Saved as ${VERDICTS[verdict][0].toLowerCase()}`);
      await next();
    });
  }

  function undo() {
    exchange("Nothing was undone.", async () => {
      const back = await view.api("labels/undo", {}, { reviewer });
      say(back.task ? "Undone. Label it again" : "Nothing to undo");
      if (back.task) await draw(back);
    });
  }

  async function draw({ task: id, item }) {
    if (!id) {
      showTally((tally = await view.api("labels")));
      return replace(null, nothingLeft(view, tally, again, tally.state === "done" && !pastPlan ? goOn : null));
    }
    const kept = JSON.parse(localStorage.getItem(draftKey));
    const before = kept?.task === id ? kept : sent.get(id);
    [wrongClaims, typed] = [new Set(before?.claims), {}];
    const sources = sourcesPanel(item);
    replace(id, h("div.reading", {}, conversation(item), answer(item)), sources.element);
    [panel, note.value] = [sources, before?.note ?? ""];
    clearTimeout(tallyTimer);
    tallyTimer = setTimeout(() => view.api("labels").then(showTally, () => {}), TALLY_AFTER_MS);
  }

  function replace(id, ...parts) {
    [task, panel, note.value] = [id, null, ""];
    fill(desk, parts).dataset.task = id ?? "";
    for (const control of [...verdicts, note]) control.disabled = !id;
    if (!view.root.contains(document.activeElement) || document.activeElement.disabled) title.focus({ preventScroll: true });
    if (view.root.isConnected) scrollTo(0, 0);
  }

  function answer(item) {
    const claim = (text, index) => {
      const onkeydown = (event) => [" ", "Enter"].includes(event.key) && (event.preventDefault(), toggle(index));
      const state = { role: "checkbox", tabindex: 0, "aria-checked": `${wrongClaims.has(index)}`, "aria-label": `Claim ${index + 1} is wrong: ${text}` };
      return h("span.claim", { ...state, "data-number": index + 1, onclick: () => toggle(index), onkeydown }, text);
    };
    return h(
      "section.card.answer",
      {},
      h("h2.caption", {}, "The answer to judge"),
      withSpans(item.answer, item.claims, claim),
      toolCalls(item),
      item.claims.length > 0 && h("p.quiet.hint", {}, "If only some claims are wrong, click them or press their numbers, and then choose Wrong."),
    );
  }

  function toggle(index) {
    const claim = desk.querySelector(`[data-number="${index + 1}"]`);
    if (!claim || isBusy) return;
    if (!wrongClaims.delete(index)) wrongClaims.add(index);
    claim.setAttribute("aria-checked", wrongClaims.has(index));
    announce(`Claim ${index + 1} is ${wrongClaims.has(index) ? "marked as wrong" : "no longer marked"}`);
    fill(problem);
    keepDraft();
  }

  /** Toggle the claim with this number. A digit soon after another makes one number with it, if there is such a claim. */
  function typeDigit(digit) {
    const joined = Date.now() - typed.time < DIGITS_MS && typed.number && 10 * typed.number + digit;
    const isJoined = joined && desk.querySelector(`[data-number="${joined}"]`);
    if (isJoined) toggle(typed.number - 1);
    typed = { number: isJoined ? joined : digit, time: Date.now() };
    toggle(typed.number - 1);
  }

  function draft() {
    return { task, note: note.value, claims: [...wrongClaims] };
  }

  function keepDraft() {
    localStorage.setItem(draftKey, JSON.stringify(draft()));
  }

  function leaveNote(event) {
    if (["Enter", "Escape"].includes(event.key) && !event.isComposing) title.focus({ preventScroll: true });
  }

  function say(text) {
    announce((last.textContent = text));
  }

  function showTally({ labels, planned }) {
    count.textContent = labels > planned ? `${number(labels)} labelled` : `${number(labels)} of ${number(planned)} labelled`;
    Object.assign(meter, { max: planned, value: labels });
  }

  function rename() {
    localStorage.removeItem(NAME);
    view.reload();
  }

  const claimKeys = Object.fromEntries(Array.from({ length: 10 }, (_, digit) => [digit, () => typeDigit(digit)]));
  const labelKeys = Object.fromEntries(Object.entries(VERDICTS).map(([verdict, [, key]]) => [key.toLowerCase(), () => give(verdict)]));
  const sourceKeys = Object.fromEntries(["/", "j", "k"].map((key) => [key, () => panel?.keys[key]()]));
  shortcuts(view.signal, { ...claimKeys, ...labelKeys, ...sourceKeys, u: undo, n: () => note.focus(), "?": help });
  showTally(tally);
  await again();
}

function help() {
  const onchange = ({ target }) => (target.checked ? localStorage.removeItem("mstack.no-keys") : localStorage.setItem("mstack.no-keys", "1"));
  ask("How to label", [
    meanings(),
    h("dl.keys", {}, KEYS.map(([key, meaning]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, meaning)])),
    h("p.quiet", {}, "Highlights come from matching words alone. They can miss what matters, so search when in doubt."),
    h("label.check", {}, h("input", { type: "checkbox", checked: !localStorage.getItem("mstack.no-keys"), onchange }), "Use these keys"),
  ]);
}
