// Tables of a result.

import { button, element, formatNumber } from "./dom.js";

const PAGE_ROWS = 12;

// Each column is {title, read, number}, where `read` turns a row into its cell.
function tableRow(columns, tag, cell) {
  const cells = columns.map((column) => element(tag, { className: column.number ? "number" : "" }, cell(column)));
  return element("tr", {}, ...cells);
}

export function table(columns, rows) {
  const head = element("thead", {}, tableRow(columns, "th", ({ title }) => title));
  const body = rows.map((row) => tableRow(columns, "td", ({ read }) => read(row)));
  return element("div", { className: "rows" }, element("table", {}, head, element("tbody", {}, ...body)));
}

// Shows a page of rows at a time, so that a million states cost no more than a dozen.
export function pagedTable(title, columns, allRows) {
  let rows = allRows;
  let first = 0;
  const place = element("div");
  const position = element("span", { className: "hint", role: "status" });
  const turn = (pages) => () => show(first + pages * PAGE_ROWS);
  const [previous, next] = [button("Previous", turn(-1)), button("Next", turn(1))];
  const search = element("input", { type: "search", placeholder: "Find", ariaLabel: `Find in ${title}` });

  function show(start) {
    first = start;
    const page = rows.slice(first, first + PAGE_ROWS);
    place.replaceChildren(table(columns, page));
    const range = `${formatNumber(first + 1)}–${formatNumber(first + page.length)}`;
    position.textContent = page.length ? `${range} of ${formatNumber(rows.length)}` : "Nothing matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= rows.length;
  }

  search.oninput = () => {
    const sought = search.value.trim().toLowerCase();
    rows = allRows.filter((row) => columns[0].read(row).toLowerCase().includes(sought));
    show(0);
  };
  show(0);
  const long = allRows.length > PAGE_ROWS;
  return element(
    "div",
    { className: "table" },
    element("div", { className: "heading" }, element("h3", {}, title), long && search),
    place,
    long && element("div", { className: "heading" }, position, element("div", { className: "actions" }, previous, next)),
  );
}
