// Building pages. A string always becomes a text node, so no text can turn into markup.

/** Make an element. `tag` may carry classes, as in "p.quiet". A key such as `onclick` adds a listener. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  if (name === "button") element.type = "button";
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/** Replace an element's children. Lists are flattened, and empty values are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Text that a user or a model wrote, with its own line breaks and direction. */
export const written = (...parts) => h("div.written", { dir: "auto" }, parts);

export const kbd = (key) => h("kbd", { "aria-hidden": "true" }, key);

export const heading = (text) => h("h1", { tabindex: -1 }, text);

/** A box that says why there is nothing to show, and what to do about it. */
export const empty = (title, ...rest) =>
  h(
    "section.card.empty",
    {},
    h("h2", { tabindex: -1 }, title),
    rest.map((one) => (typeof one === "string" ? h("p", {}, one) : one)),
  );

export const notice = (text, tone = "warn") => h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, text);

/** Tell a screen reader. */
export function announce(text) {
  document.getElementById("said").textContent = text;
}

/** Show a dialog. It resolves to whether its main button was pressed. Without `action` it only informs. */
export function ask(title, body, action) {
  const close = h("button", { autofocus: true, onclick: () => dialog.close() }, action ? "Cancel" : "Close");
  const dialog = h(
    "dialog",
    { "aria-labelledby": "asked" },
    h(
      "form",
      { onsubmit: (event) => (event.preventDefault(), dialog.close("yes")) },
      h("h2", { id: "asked" }, title),
      body,
      h("div.buttons.end", {}, close, action && h("button.primary", { type: "submit" }, action)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => (dialog.remove(), resolve(dialog.returnValue === "yes"))),
  );
}

/** Call `keys[key]` for a single key press, unless the user is typing, in a dialog, or has turned keys off. */
export function shortcuts(signal, keys) {
  const pressed = (event) => {
    const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
    const act = keys[event.key.toLowerCase()];
    if (!act || isTyping || event.ctrlKey || event.metaKey || event.altKey || localStorage.getItem("mstack.no-keys"))
      return;
    event.preventDefault();
    if (!event.repeat) act(); // a key that is held down must not label what nobody has read
  };
  document.addEventListener("keydown", pressed, { signal });
}

export const number = (n) => n.toLocaleString("en");
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
/** A share that is part of a promise, which must not be rounded. */
export const exactly = (share) => `${+(100 * share).toPrecision(6)}%`;

/** A time from the log, which is in UTC, in the reader's own zone. */
export function when(time) {
  const date = new Date(`${time.slice(0, 19)}Z`);
  return h(
    "time",
    { datetime: date.toISOString() },
    date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  );
}
