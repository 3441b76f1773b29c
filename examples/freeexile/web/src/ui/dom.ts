/** Builds elements. A string only ever becomes a text node, so no player's text can be markup. */

export type Child = Node | string | false | undefined;

/** How long a toast stays, in milliseconds, and how many can. */
const TOAST = 3000;
const TOASTS = 3;

export function el<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<Omit<HTMLElementTagNameMap[Tag], "innerHTML" | "outerHTML">> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(Object.assign(document.createElement(tag), properties), children);
}

export function div(className: string, ...children: Child[]): HTMLDivElement {
  return el("div", { className }, ...children);
}

export function fill<T extends HTMLElement>(parent: T, children: Child[]): T {
  parent.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
  return parent;
}

export function button(
  label: Child | Child[],
  action: () => unknown,
  enabled = true,
): HTMLButtonElement {
  const made = el("button", { type: "button", disabled: !enabled }, ...[label].flat());
  made.addEventListener("click", () => {
    // With the focus left here, the space bar would press it again and not dodge.
    made.blur();
    action();
  });
  return made;
}

export function form(submit: () => unknown, ...children: Child[]): HTMLFormElement {
  const made = el("form", {}, ...children);
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return made;
}

/** A line in a list: a picture, a name over some small print, and buttons. */
export function row(
  picture: Child,
  name: string,
  detail: string,
  ...actions: Child[]
): HTMLElement {
  return div("row", picture, div("words", el("b", {}, name), el("small", {}, detail)), ...actions);
}

/** A titled list, which says so when it is empty. */
export function section(title: string, rows: Child[], empty = "Nothing"): HTMLElement {
  return el("section", {}, el("h3", {}, title), ...(rows.length ? rows : [el("small", {}, empty)]));
}

export function byId(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** For what is set every frame: writing the same text again would still cost a layout. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the `--level` that a bar, an orb or a cooldown is drawn from. */
export function setLevel(element: HTMLElement, part: number): void {
  element.style.setProperty("--level", (Math.min(1, part) || 0).toFixed(3));
}

export function toast(text: string, tone: "good" | "bad" | "title" = "good"): void {
  const toasts = byId("toasts");
  if ([...toasts.children].some((shown) => shown.textContent === text)) return;
  const made = toasts.appendChild(div(tone, text));
  if (toasts.childElementCount > TOASTS) toasts.firstElementChild?.remove();
  setTimeout(() => made.remove(), TOAST);
}
