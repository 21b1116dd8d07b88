// Building elements. Children that are strings become text nodes, so no label is ever markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

export const errorSlot = () => element("p", { className: "error", role: "alert" });

export function formatNumber(number, digits = 7) {
  if (typeof number !== "number") return "–";
  const size = Math.abs(number);
  if (size !== 0 && (size < 1e-4 || size >= 1e12)) {
    return number.toExponential(Math.min(digits, 4) - 1);
  }
  const precision = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return (number + 0).toLocaleString("en", precision);
}

export function spoken(name) {
  const words = name.replaceAll(/[-_]/g, " ");
  return words[0].toUpperCase() + words.slice(1);
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
