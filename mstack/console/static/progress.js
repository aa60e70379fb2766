// Progress: what the labels have shown so far, what more would buy, and the next thing to do.

import { counted, empty, exactly, fill, h, heading, number, percent } from "./dom.js";

export async function progress(view) {
  const now = await view.api("progress");
  const goal = `The goal is a certificate that at most ${exactly(now.alpha)} of the ${now.cap} that users get are wrong. M-Stack keeps to that by withholding the answers that it doubts.`;
  fill(
    view.root,
    heading("Progress"),
    h("p.lead", {}, goal),
    steps(now),
    now.state === "no traffic" && !now.labels
      ? noTraffic(view, now)
      : [nextStep(view, now), coverage(now), h("div.tiles", {}, labels(now), agreement(now))],
    goodToKnow(now),
  );
}

export const goodToKnow = ({ notes }) =>
  notes.length > 0 &&
  h(
    "section.card",
    {},
    h("h2.caption", {}, "Good to know"),
    notes.map((note) => h("p", {}, note)),
  );

function steps(now) {
  const isShown = now.threshold !== null;
  const all = [
    ["Collect questions", `${number(now.requests)} so far`, isShown || !now.state.endsWith("traffic")],
    ["Label answers", `${number(now.labels)} so far`, isShown],
    [
      "Activate a certificate",
      now.certificate ? "One is active" : isShown ? "Ready" : "Not yet",
      Boolean(now.certificate),
    ],
  ];
  const current = all.findIndex(([, , isDone]) => !isDone);
  const step = ([title, detail, isDone], i) =>
    h(
      isDone ? "li.done" : "li",
      { "aria-current": i === current && "step" },
      h("div", {}, h("strong", {}, title), h("span.quiet", {}, detail), isDone && h("span.unseen", {}, ", done")),
    );
  return h("ol.steps", {}, all.map(step));
}

function noTraffic(view, now) {
  if (view.route.has_traffic)
    return empty(
      "The questions so far cannot be used for a certificate",
      "Show this page to whoever set up the route.",
      now.message,
    );
  const advice =
    "Ask whoever set up the assistant to send its traffic through M-Stack in shadow mode. Users get the same replies as before, and each one is recorded here for you to label.";
  return empty("No questions have come in yet", advice, now.message);
}

function nextStep(view, now) {
  const canLabel = ["labelling", "needs traffic"].includes(now.state);
  const title = now.is_certifiable
    ? now.certificate
      ? "A new certificate is ready"
      : "A certificate is ready"
    : now.certificate && now.state !== "outdated"
      ? "A certificate is active"
      : now.state === "outdated"
        ? "The route has changed"
        : "Nothing is certified yet";
  const button = (to, text, isFirst) => h(isFirst ? "a.button.primary" : "a.button", { href: view.link(to) }, text);
  return h(
    "section.card",
    {},
    h("h2", {}, title),
    h("p.estimate", {}, now.message),
    h(
      "div.buttons",
      {},
      now.is_certifiable && button("certificate", "Go to the certificate", true),
      canLabel && button("label", now.labels ? "Go on labelling" : "Start labelling", !now.is_certifiable),
      !now.is_certifiable && now.certificate && button("certificate", "See the certificate", !canLabel),
    ),
  );
}

function coverage(now) {
  const likely = now.state === "labelling" ? Math.max(now.coverage_with_50_more ?? 0, now.coverage) : null;
  const part = (name, share) => {
    const element = h(`span.${name}`);
    element.style.width = `${100 * share}%`;
    return element;
  };
  const figure = (name, share, text) =>
    h(`div.figure.${name}`, {}, h("strong", {}, percent(share)), h("span", {}, text));
  return h(
    "section.card",
    {},
    h("h2.caption", {}, "Questions that can be answered under the promise"),
    h(
      "div.figures",
      {},
      figure("sure", now.coverage, "certified so far"),
      likely !== null && figure("likely", likely, "likely with 50 more labels"),
    ),
    h(
      "div.gauge",
      { "aria-hidden": "true" },
      part("sure", now.coverage),
      likely !== null && part("likely", likely - now.coverage),
    ),
    h(
      "p.quiet",
      {},
      "The rest would be withheld.",
      likely !== null && " The second figure is a forecast, and no promise.",
    ),
  );
}

function labels(now) {
  const details = [
    `${number(now.wrong)} wrong`,
    `${number(now.unsure)} not sure`,
    now.waiting > 0 && `${number(now.waiting)} open with reviewers`,
  ];
  return h(
    "section.card",
    {},
    h("h2.caption", {}, "Labels"),
    h("div.figure", {}, h("strong", {}, number(now.labels)), h("span", {}, `of ${number(now.planned)} planned`)),
    h("p.quiet", {}, now.labels ? details.filter(Boolean).join(" · ") : "Nobody has labelled an answer yet."),
  );
}

function agreement({ agreement: { pairs, agreed } }) {
  return h(
    "section.card",
    {},
    h("h2.caption", {}, "Agreement between reviewers"),
    pairs > 0 &&
      h(
        "div.figure",
        {},
        h("strong", {}, percent(agreed / pairs)),
        h("span", {}, `agreed on ${number(agreed)} of the ${counted(pairs, "answer")} labelled twice`),
      ),
    h(
      "p.quiet",
      {},
      pairs
        ? "Where two reviewers disagree, the answer counts as wrong."
        : "When two or more people label, some answers go to both. How often they agree shows here.",
    ),
  );
}
