// Certificate: the one in force, the others, and the way to the report.

import { announce, ask, empty, exactly, fill, h, heading, notice, percent, when } from "./dom.js";
import { goodToKnow } from "./progress.js";

export async function certificate(view, outcome) {
  const [now, stored] = await Promise.all([view.api("progress"), view.api("certificates")]);
  const active = stored.certificates.find((one) => one.id === stored.active);
  const others = stored.certificates.filter((one) => one !== active);
  let isBusy = false;

  /** Make a change, and draw the page again with the words that `change` returns. */
  const doing = (change) => async () => {
    if (isBusy) return;
    isBusy = true;
    const said = await change().then(
      (text) => notice(text, "good"),
      (error) => notice(error.message, "bad"),
    );
    await certificate(view, said.textContent && said).catch(view.reload);
    announce(said.textContent);
    view.root.querySelector("h1")?.focus();
  };

  async function activate(one) {
    const yes = h("input", { type: "checkbox", required: true });
    const own = `at most ${exactly(stored.alpha)} wrong, with ${exactly(1 - stored.delta)} confidence`;
    const body = [
      h("p", {}, one.promise),
      h(
        "p",
        {},
        stored.is_shadow
          ? "While the route is in shadow mode, users still get every reply."
          : `About ${percent(one.coverage)} of questions will be answered, starting now. The rest will be withheld.`,
      ),
      one.is_looser && [
        notice(`This is looser than the route's own goal of ${own}.`),
        h("label.check", {}, yes, "Yes, I accept the looser promise"),
      ],
    ];
    if (!(await ask("Activate this certificate?", body, "Activate"))) return "";
    await view.api("certificates/activate", {}, { id: one.id, yes: yes.checked });
    return "The certificate is active.";
  }

  async function create() {
    const { id, reason } = await view.api("certificates", {}, {});
    if (!id) throw new Error(reason);
    const made = (await view.api("certificates")).certificates.find((one) => one.id === id);
    return (await activate(made)) || "The certificate is saved below, and is not active.";
  }

  async function rollBack() {
    const body = h(
      "p",
      {},
      "The route goes back to what was in force before, which may be no certificate at all. You can activate this one again later.",
    );
    if (!(await ask("Roll back this certificate?", body, "Roll back"))) return "";
    const { id } = await view.api("certificates/rollback", {}, { id: active.id });
    return id ? "The certificate before it is active again." : "No certificate is active now.";
  }

  const ready = h(
    "section.card.ready",
    {},
    h("h2", {}, active ? "A new certificate is ready" : "A certificate is ready"),
    h(
      "p",
      {},
      `The labels so far allow about ${percent(now.coverage)} of questions to be answered. With ${exactly(1 - now.delta)} confidence, at most ${exactly(now.alpha)} of those ${now.cap} would be wrong.`,
    ),
    h("button.primary", { onclick: doing(create) }, "Review and activate"),
  );
  const nothing = empty(
    "No certificate is active",
    now.message,
    h("a.button", { href: view.link("progress") }, "See the progress"),
  );
  fill(
    view.root,
    heading("Certificate"),
    h(
      "p.lead",
      {},
      "A certificate is a signed promise about how often this route's answers are wrong. It rests on your labels.",
    ),
    outcome,
    now.is_certifiable && ready,
    active
      ? card(active, true, stored, h("button", { onclick: doing(rollBack) }, "Roll back"))
      : !now.is_certifiable && nothing,
    active && goodToKnow(now),
    h(
      "section.card",
      {},
      h("h2", {}, "Report for compliance"),
      h("p.quiet", {}, "One page to print or save, with the promise, its conditions and the measured error rates."),
      h("a.button", { href: `report.html?${new URLSearchParams(view.scope)}` }, "Open the report"),
    ),
    others.length > 0 && h("h2.caption.apart", {}, "Other certificates"),
    others.map((one) =>
      card(one, false, stored, !fault(one) && h("button", { onclick: doing(() => activate(one)) }, "Activate")),
    ),
  );
}

/** Why a certificate promises nothing, if that is so. */
function fault({ status }) {
  if (status === "damaged") return "This certificate is damaged, and cannot be used.";
  const [, why] = status.split(", and ");
  return why && `It is ${why}.`;
}

function card(one, isActive, stored, action) {
  const drifted =
    isActive &&
    stored.drift &&
    `The questions have changed since it was issued, so it promises nothing now (${stored.drift}). The route needs new labels.`;
  const problem = fault(one) || drifted;
  const badge = problem
    ? h("span.badge.bad", {}, "Not valid")
    : isActive
      ? h("span.badge.good", {}, "Active")
      : h("span.badge", {}, "Not active");
  const figure = (value, text) => h("div.figure", {}, h("strong", {}, value), h("span", {}, text));
  return h(
    isActive ? "section.card.certificate.active" : "section.card.certificate",
    { "aria-label": `Certificate ${one.id}` },
    h(
      "div.between",
      {},
      h(
        "div.buttons",
        {},
        badge,
        one.is_looser && h("span.badge.warn", {}, "Looser than the goal"),
        h("span.quiet", {}, "Issued ", when(one.time)),
      ),
      action,
    ),
    problem && notice(problem, isActive ? "bad" : "warn"),
    isActive &&
      !problem &&
      h(
        "div.figures",
        {},
        figure(exactly(one.alpha), `of ${one.cap} wrong, at most`),
        figure(exactly(1 - one.delta), "confidence"),
        figure(percent(one.coverage), "of questions answered, roughly"),
      ),
    one.promise && h("p", {}, one.promise),
    isActive &&
      stored.is_shadow &&
      notice(
        "This route is in shadow mode, so users still get every reply. The promise applies once whoever set up the route turns shadow mode off.",
      ),
    h(
      "p.quiet.hint",
      {},
      !isActive && one.promise && `It answers about ${percent(one.coverage)} of questions. `,
      "Number ",
      h("code", {}, one.id),
    ),
  );
}
