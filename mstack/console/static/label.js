// Label: one answer at a time, and one key for each. The page moves on only once the server has the label.

import { answerToJudge } from "./claims.js";
import { conversation } from "./conversation.js";
import { announce, empty, fill, h, heading, kbd, notice, number, shortcuts } from "./dom.js";
import { help, nothingLeft, VERDICTS, welcome } from "./guide.js";
import { sourcesPanel } from "./sources.js";

const NAME = "mstack.reviewer";
const TALLY_AFTER_MS = 1500; // counting is slower than labelling, so it waits for a pause

export async function label(view) {
  const tally = await view.api("labels");
  const name = view.session.name ?? localStorage.getItem(NAME);
  if (tally.state === "no traffic")
    return fill(view.root, h("div.small", {}, heading("Label"), nothingLeft(view, tally)));
  // A task that is handed out counts as wrong until it has a label, so merely looking must not take one.
  if (name && sessionStorage.getItem(startedKey(view))) return work(view, name, tally);
  welcome(view, name, (given) => {
    if (!view.session.name) localStorage.setItem(NAME, given);
    sessionStorage.setItem(startedKey(view), "1");
    work(view, given, tally);
  });
}

const startedKey = (view) => `mstack.started.${JSON.stringify(view.scope)}`;

async function work(view, reviewer, tally) {
  const draftKey = `mstack.draft.${JSON.stringify([reviewer, view.scope])}`;
  const sent = new Map(); // the note and claims of each task labelled here, for undo
  let task, answer, sources, tallyTimer;
  let [isBusy, pastPlan] = [false, false];

  const [count, meter] = [h("span.quiet"), h("progress", { "aria-label": "Labels so far" })];
  const [desk, problem, last] = [h("div.desk"), h("div"), h("span.last.quiet")];
  const note = h("input", {
    "aria-label": "Note",
    placeholder: "Add a note",
    maxlength: 2000,
    oninput: keepDraft,
    onkeydown: leaveNote,
  });
  const verdicts = Object.entries(VERDICTS).map(([verdict, [title, key]]) =>
    h(`button.verdict.${verdict}`, { onclick: () => give(verdict), "aria-keyshortcuts": key }, title, kbd(key)),
  );
  const title = heading("Is this answer right?");
  const who = view.session.name
    ? h("span.quiet", {}, reviewer)
    : h("button.plain", { onclick: rename, title: "Change the name" }, reviewer);
  const undoButton = h("button", { onclick: undo, "aria-keyshortcuts": "U" }, "Undo", kbd("U"));
  fill(
    view.root,
    h(
      "div.between.label-head",
      {},
      title,
      h("div.tally", {}, count, meter, who, h("button.plain", { onclick: help }, "Help", kbd("?"))),
    ),
    desk,
    h(
      "section.bar",
      { "aria-label": "Your label" },
      problem,
      h("div.bar-row", {}, h("div.verdicts", {}, verdicts), h("div.search.note", {}, note, kbd("N")), last, undoButton),
    ),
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
      replace(
        null,
        empty(
          "The next answer could not be loaded",
          notice(error.message, "bad"),
          h("button.primary", { onclick: again }, "Try again"),
        ),
      );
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
    if (verdict === "right" && answer.marked().length)
      return fill(problem, notice("A claim is marked as wrong. Unmark it, or choose Wrong.", "bad"));
    exchange("Your label was not saved.", async () => {
      const wrong_claims = verdict === "wrong" ? answer.marked() : [];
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
    answer = answerToJudge(item, before?.claims, () => (fill(problem), keepDraft()));
    sources = sourcesPanel(item);
    replace(id, h("div.reading", {}, conversation(item), answer.element), sources.element);
    note.value = before?.note ?? "";
    clearTimeout(tallyTimer);
    tallyTimer = setTimeout(() => view.api("labels").then(showTally, () => {}), TALLY_AFTER_MS);
  }

  function replace(id, ...parts) {
    [task, note.value] = [id, ""];
    fill(desk, parts).dataset.task = id ?? "";
    for (const control of [...verdicts, note]) control.disabled = !id;
    if (!view.root.contains(document.activeElement) || document.activeElement.disabled)
      title.focus({ preventScroll: true });
    if (view.root.isConnected) scrollTo(0, 0);
  }

  function draft() {
    return { task, note: note.value, claims: answer.marked() };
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
    count.textContent =
      labels > planned ? `${number(labels)} labelled` : `${number(labels)} of ${number(planned)} labelled`;
    Object.assign(meter, { max: planned, value: labels });
  }

  function rename() {
    localStorage.removeItem(NAME);
    view.reload();
  }

  const claimKeys = Object.fromEntries(
    Array.from({ length: 10 }, (_, digit) => [digit, () => task && !isBusy && answer.typeDigit(digit)]),
  );
  const labelKeys = Object.fromEntries(
    Object.entries(VERDICTS).map(([verdict, [, key]]) => [key.toLowerCase(), () => give(verdict)]),
  );
  const sourceKeys = Object.fromEntries(["/", "j", "k"].map((key) => [key, () => task && sources.keys[key]()]));
  shortcuts(view.signal, { ...claimKeys, ...labelKeys, ...sourceKeys, u: undo, n: () => note.focus(), "?": help });
  showTally(tally);
  await again();
}
