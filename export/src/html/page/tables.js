// Draws the tables from their JSON, and sorts and searches them. Only the rows that are shown become elements.

/**
 * A number is a time in nanoseconds. See `Value` in sheet.rs.
 * @typedef {null | number | string | {text: string, whole?: string, number?: number, class?: string}} Value
 * @typedef {Value[]} Row
 */

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const PRINTED_ROWS = 250;
const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * As `toFixed`, but an exact tie goes to the even digit, as it does in the rest of cutrace.
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  const isTie = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  return (isTie ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : value).toFixed(digits);
}

/** @param {number} nanos */
function duration(nanos) {
  const size = Math.abs(nanos);
  if (size < 1e3) return `${nanos} ns`;
  if (size < 999_950) return `${fixed(nanos / 1e3, 1)} µs`;
  return size < 999_950_000 ? `${fixed(nanos / 1e6, 1)} ms` : `${fixed(nanos / 1e9, 3)} s`;
}

/** @param {Value} value */
function textOf(value) {
  if (typeof value === "number") return duration(value);
  return typeof value === "string" ? value : (value?.text ?? "");
}

/** @param {Value} value */
function wholeOf(value) {
  return (typeof value === "object" && value?.whole) || textOf(value);
}

/** @param {Value} value */
function numberOf(value) {
  if (typeof value === "string") return Number(value.replaceAll(",", ""));
  return typeof value === "number" ? value : (value?.number ?? -Number.MAX_VALUE);
}

/**
 * The rows that have a text as it stands. If none has, those that match it as a regular expression, or else those that
 * have all its words. The text comes first, since a pasted name such as `[CUDA memset]` is a pattern that most rows match.
 * @param {Row[]} rows
 * @param {(row: Row) => string[]} namesOf
 * @param {string} wanted
 */
function search(rows, namesOf, wanted) {
  const having = (/** @type {string[]} */ parts) =>
    rows.filter((row) => {
      const names = namesOf(row).join("\n").toLowerCase();
      return parts.every((part) => names.includes(part));
    });
  const literal = having([wanted.toLowerCase()]);
  if (literal.length > 0) return literal;
  const pattern = patternOf(wanted);
  const matched = pattern ? rows.filter((row) => namesOf(row).some((name) => pattern.test(name))) : [];
  // A name that was shortened elsewhere, as in a terminal, has an ellipsis between its parts.
  return matched.length > 0 ? matched : having(wanted.toLowerCase().split(/\s+|\(?…\)?/));
}

/** @param {string} text */
function patternOf(text) {
  try {
    return new RegExp(text, "i");
  } catch {
    return null;
  }
}

/**
 * A shortened name, which opens a row with the whole name under its own.
 * @param {HTMLTableRowElement} line
 * @param {string} text
 * @param {string} whole
 */
function opener(line, text, whole) {
  const button = Object.assign(document.createElement("button"), { className: "name", textContent: text });
  button.ariaExpanded = "false";
  /** @type {HTMLElement | undefined} */
  let opened;
  button.addEventListener("click", () => {
    button.ariaExpanded = String(!opened);
    if (opened) {
      opened.remove();
      opened = undefined;
      return;
    }
    const readout = Object.assign(document.createElement("div"), { className: "readout" });
    readout.append(
      Object.assign(document.createElement("code"), { textContent: whole }),
      Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy the name" }),
    );
    const row = Object.assign(document.createElement("tr"), { className: "whole" });
    Object.assign(row.insertCell(), { colSpan: line.cells.length }).append(readout);
    line.after(row);
    opened = row;
  });
  return button;
}

class Sheet {
  /** @param {Element} element */
  constructor(element) {
    const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (element.querySelector(selector));
    this.body = part("tbody");
    this.more = part(".more");
    this.moreButton = part(".more button");
    this.shownCount = part(".more small");
    this.foundCount = part("output");
    this.input = /** @type {HTMLInputElement} */ (part("input"));
    this.headers = [...element.querySelectorAll("th")];
    this.isNumber = this.headers.map((header) => header.matches(".number"));
    // The column whose shares are also drawn as bars.
    this.shareColumn = this.headers.findIndex((header) => /^(Time|Self|Of the path) \(%\)$/.test(header.textContent));
    /** @type {Row[]} */
    this.rows = JSON.parse(part("script").textContent);
    this.leftOut = Number(part("script").dataset.rows) - this.rows.length;
    this.command = element.querySelector(".warning code")?.textContent;
    this.found = this.rows;
    this.limit = FIRST_ROWS;

    for (const header of this.headers) header.addEventListener("click", () => this.sortBy(header));
    this.input.addEventListener("input", () => this.filter());
    this.moreButton.addEventListener("click", () => this.showMore());
    addEventListener("beforeprint", () => this.draw(Math.max(this.limit, PRINTED_ROWS)));
    addEventListener("afterprint", () => this.draw());
    part(".tools").hidden = false;
    this.draw();
  }

  /** @param {HTMLTableCellElement} header */
  sortBy(header) {
    const at = header.cellIndex;
    const isAscending = header.ariaSort ? header.ariaSort === "descending" : !this.isNumber[at];
    for (const other of this.headers) other.ariaSort = null;
    header.ariaSort = isAscending ? "ascending" : "descending";
    this.rows.sort((one, other) => {
      const order = this.isNumber[at]
        ? numberOf(one[at]) - numberOf(other[at])
        : collator.compare(textOf(one[at]), textOf(other[at]));
      return isAscending ? order : -order;
    });
    this.filter();
  }

  filter() {
    const wanted = this.input.value.trim();
    const namesOf = (/** @type {Row} */ row) =>
      row.filter((_, at) => at === 0 || !this.isNumber[at]).map((value) => wholeOf(value));
    this.found = wanted ? search(this.rows, namesOf, wanted) : this.rows;
    const [found, held, leftOut] = [this.found.length, this.rows.length, this.leftOut].map((count) =>
      count.toLocaleString("en"),
    );
    const rest = this.leftOut > 0 ? `. ${leftOut} more are not in this file, so search \`${this.command}\` too` : "";
    this.foundCount.textContent = wanted ? `${found} of ${held}${rest}` : "";
    this.draw();
  }

  showMore() {
    this.limit = this.limit < this.found.length ? this.limit + MORE_ROWS : FIRST_ROWS;
    this.draw();
    this.more.scrollIntoView({ block: "nearest" });
  }

  draw(limit = this.limit) {
    const shown = this.found.slice(0, limit);
    this.body.replaceChildren(...shown.map((row) => this.lineOf(row)));
    const rest = this.found.length - shown.length;
    this.more.hidden = this.found.length <= FIRST_ROWS;
    this.moreButton.textContent = rest > 0 ? `Show ${Math.min(rest, MORE_ROWS)} more` : "Show fewer";
    const [count, all] = [shown, this.found].map((rows) => rows.length.toLocaleString("en"));
    this.shownCount.textContent = rest > 0 ? `These are the first ${count} of ${all} rows.` : "";
  }

  /** @param {Row} row */
  lineOf(row) {
    const line = document.createElement("tr");
    for (const [at, value] of row.entries()) {
      const [cell, text, whole] = [line.insertCell(), textOf(value), wholeOf(value)];
      cell.append(whole === text ? text : opener(line, text, whole));
      if (this.isNumber[at]) cell.className = "number";
      else if (typeof value === "object" && value?.class) cell.className = value.class;
      if (at === this.shareColumn && value !== null) cell.style.setProperty("--share", `${numberOf(value)}%`);
    }
    return line;
  }
}

for (const element of document.querySelectorAll(".sheet")) new Sheet(element);
