// The report for compliance, as the server wrote it, under buttons to print and to save it.

import { call } from "./api.js";
import { fill, h } from "./dom.js";

const tools = document.getElementById("report-tools");
const scope = new URLSearchParams(location.search);
const back = h("a", { href: `./#certificate?${scope}` }, "Back to the console");
fill(tools, back, "Loading…");

try {
  const { html } = await call("report", Object.fromEntries(scope));
  const report = new DOMParser().parseFromString(html, "text/html");
  const save = () =>
    h("a", {
      href: URL.createObjectURL(new Blob([html], { type: "text/html" })),
      download: `report-${scope.get("route")}.html`,
    }).click();
  document.title = report.title;
  document.head.append(...report.head.querySelectorAll("style"));
  document.body.append(h("main", {}, [...report.body.childNodes]));
  fill(tools, back, h("button", { onclick: save }, "Save"), h("button.primary", { onclick: () => print() }, "Print"));
} catch (error) {
  fill(tools, back, h("p", { role: "alert" }, error.status === 401 ? "Sign in to the console first." : error.message));
}
