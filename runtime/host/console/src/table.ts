/** Tables that change in place, so that a button stays the same button while it is being pressed. */

export interface Row {
  key: string | number;
  cells: (string | number)[];
  /** Its class. */
  mark?: string;
  actions?: Record<string, () => unknown>;
}

export function part<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Sets the text of parts, by id. What has not changed is left, and so stays selected. */
export function write(texts: Record<string, string | number>): void {
  for (const [id, value] of Object.entries(texts)) {
    const text = value.toLocaleString();
    if (part(id).textContent !== text) part(id).textContent = text;
  }
}

export function table(id: string, head: string[], rows: Row[]): void {
  const element = part<HTMLTableElement>(id);
  if (!element.tHead) {
    const titles = [...head, ""].map((textContent) => Object.assign(document.createElement("th"), { textContent }));
    element.createTHead().insertRow().append(...titles);
  }
  if (rows.length) element.deleteCaption();
  else element.createCaption().textContent = element.dataset.empty ?? "";
  const body = element.tBodies[0] ?? element.createTBody();
  const keyOf = ({ key, actions }: Row): string => [key, ...Object.keys(actions ?? {})].join(" ");
  const [wanted, kept] = [new Set(rows.map(keyOf)), new Map<string | undefined, HTMLTableRowElement>()];
  for (const line of [...body.rows]) {
    if (wanted.has(line.dataset.key ?? "")) kept.set(line.dataset.key, line);
    else line.remove();
  }
  rows.forEach((row, at) => {
    const line = kept.get(keyOf(row)) ?? newLine(row, keyOf(row));
    if (body.rows[at] !== line) body.insertBefore(line, body.rows[at] ?? null);
    line.className = row.mark ?? "";
    row.cells.forEach((value, column) => {
      const cell = line.cells[column];
      if (cell && cell.title !== String(value)) cell.textContent = cell.title = String(value);
    });
  });
}

function newLine({ cells, actions }: Row, key: string): HTMLTableRowElement {
  const line = document.createElement("tr");
  line.dataset.key = key;
  cells.forEach(() => line.insertCell());
  const buttons = Object.entries(actions ?? {}).map(([textContent, onclick]) => Object.assign(document.createElement("button"), { textContent, onclick }));
  line.insertCell().append(...buttons);
  return line;
}
