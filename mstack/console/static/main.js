// The frame of every page: signing in, choosing a route, and going from page to page.

import { answers } from "./answers.js";
import { call, KEY } from "./api.js";
import { certificate } from "./certificate.js";
import { empty, fill, h, heading, notice } from "./dom.js";
import { label } from "./label.js";
import { progress } from "./progress.js";

const PAGES = {
  progress: ["Progress", progress],
  label: ["Label", label],
  answers: ["Answers", answers],
  certificate: ["Certificate", certificate],
};
const [main, nav, tools] = ["main", "pages", "tools"].map((id) => document.getElementById(id));
let session, visit;

/** Show the page that the address names, as in #label?route=help&kind=answer. */
async function show(event) {
  visit?.abort();
  document.querySelector("dialog")?.close();
  const { signal } = (visit = new AbortController());
  main.setAttribute("aria-busy", "true");
  try {
    if (!session || session.routes.some((one) => !one.has_traffic)) session = await call("session", {}, null, signal);
    const [asked, query] = location.hash.slice(1).split("?");
    const allowed = session.role === "admin" ? Object.keys(PAGES) : ["label"];
    const page = allowed.includes(asked) ? asked : allowed[0];
    const params = Object.fromEntries(new URLSearchParams(query));
    const route = routeOf(params);
    const scope = { route: route.name, kind: route.kind };
    const link = (to, more) => `#${to}?${new URLSearchParams({ ...scope, ...more })}`;
    const api = (path, more, body) => call(path, { ...scope, ...more }, body, body ? undefined : signal);
    history.replaceState(null, "", link(page, { ...params, ...scope }));
    frame(allowed, page, route, link);
    document.title = `${PAGES[page][0]} · ${route.name} · M-Stack`;
    // Each visit has its own element, so a page that loads late cannot draw over the next one.
    const root = h(`div.page.${page}-page`, {}, h("p.quiet.loading", {}, "Loading…"));
    fill(main, root);
    await PAGES[page][1]({ root, session, route, scope, params, link, api, signal, reload: show });
    if (event && document.activeElement.id !== "route" && !root.contains(document.activeElement))
      root.querySelector("h1")?.focus();
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) signIn();
    else
      fill(
        main,
        h(
          "div.page",
          {},
          empty(
            "This page could not be loaded",
            notice(error.message, "bad"),
            h("button.primary", { onclick: show }, "Try again"),
          ),
        ),
      );
  }
  if (!signal.aborted) main.removeAttribute("aria-busy");
}

function routeOf({ route, kind }) {
  const named = session.routes.filter((one) => one.name === route);
  return (
    named.find((one) => one.kind === kind) ??
    named[0] ??
    session.routes.find((one) => one.has_traffic) ??
    session.routes[0]
  );
}

function frame(allowed, page, route, link) {
  const hadFocus = document.activeElement.id === "route";
  const links = allowed.map((one) =>
    h("a", { href: link(one), "aria-current": one === page && "page" }, PAGES[one][0]),
  );
  fill(nav, links.length > 1 && links);
  fill(
    tools,
    routePicker(page, route),
    themeButton(),
    session.name && h("button.plain", { onclick: signOut }, "Sign out"),
  );
  if (hadFocus) document.getElementById("route").focus();
}

function routePicker(page, current) {
  const { routes } = session;
  if (routes.length === 1) return h("span.route", {}, h("span.quiet", {}, "Route"), h("strong", {}, current.name));
  const titled = ({ name, kind }) =>
    routes.filter((one) => one.name === name).length === 1
      ? name
      : `${name} (${kind === "answer" ? "own answers" : "checked answers"})`;
  const onchange = ({ target }) => {
    const { name, kind } = routes[target.selectedIndex];
    location.hash = `${page}?${new URLSearchParams({ route: name, kind })}`;
  };
  const options = routes.map((one) => h("option", { selected: one === current }, titled(one)));
  return h(
    "span.route",
    {},
    h("label.quiet", { for: "route" }, "Route"),
    h("select", { id: "route", onchange }, options),
  );
}

function themeButton() {
  const page = document.documentElement;
  const isDark = () =>
    (page.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  const onclick = () => {
    localStorage.setItem("mstack.theme", (page.dataset.theme = isDark() ? "light" : "dark"));
    button.setAttribute("aria-pressed", isDark());
  };
  const button = h("button.plain.theme", {
    onclick,
    "aria-label": "Dark colours",
    title: "Light or dark",
    "aria-pressed": `${isDark()}`,
  });
  return button;
}

function signIn() {
  const wasWrong = sessionStorage.getItem(KEY);
  session = null;
  sessionStorage.removeItem(KEY);
  const key = h("input", { id: "key", type: "password", autocomplete: "current-password", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(KEY, key.value.trim().replace(/[^\x21-\x7e]/g, "?") || "?"); // a header takes only ASCII
    show(event);
  };
  const form = h(
    "form.card.small",
    { onsubmit },
    heading("Sign in"),
    h("p.quiet", {}, "Paste the key that you were given. It is kept until you close this tab."),
    h("label", { for: "key" }, "Your key"),
    key,
    wasWrong && notice("That key does not open the console. A program's API key will not work here.", "bad"),
    h("button.primary", { type: "submit" }, "Sign in"),
  );
  fill(nav);
  fill(tools, themeButton());
  fill(main, h("div.page", {}, form));
  document.title = "Sign in · M-Stack";
  key.focus();
}

function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

if (localStorage.getItem("mstack.theme")) document.documentElement.dataset.theme = localStorage.getItem("mstack.theme");
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
show();
