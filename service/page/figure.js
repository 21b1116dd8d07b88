// A plot drawn by the service, with a switch between the plots that suit the result.

import { send } from "./api.js";
import { byId, element, errorSlot, spoken } from "./dom.js";

export const SVG = "image/svg+xml";
const WIDTHS = [320, 1000];

function fittingWidth() {
  // The card itself is hidden while a job runs.
  const { paddingLeft, borderLeftWidth } = getComputedStyle(byId("result"));
  const room = byId("result").parentElement.clientWidth - 2 * (parseFloat(paddingLeft) + parseFloat(borderLeftWidth));
  return Math.round(Math.min(Math.max(room, WIDTHS[0]), WIDTHS[1]));
}

export class Figure {
  kind = undefined;
  switcher = element("div", { className: "segments", role: "radiogroup", ariaLabel: "Plot", hidden: true });
  image = element("img");
  error = errorSlot();
  element = element("figure", {}, this.switcher, this.error, this.image);

  constructor(request) {
    this.source = request;
  }

  // The request for the plot on show.
  request(query = {}) {
    return { ...this.source, query: { ...this.source.query, plot: this.kind, ...query } };
  }

  async draw(kind, signal) {
    this.kind = kind;
    try {
      const request = this.request({ plot_width: fittingWidth() });
      const response = await send(request, { accept: SVG, signal });
      const drawing = await response.blob();
      if (kind !== this.kind) return;
      const kinds = response.headers.get("X-Plots").split(", ");
      if (!kind) this.offer(kinds);
      URL.revokeObjectURL(this.image.src);
      // In an <img>, an SVG can run no script and load nothing.
      this.image.src = URL.createObjectURL(drawing);
      this.image.alt = `Plot: ${spoken(kind ?? kinds[0])}`;
      this.error.textContent = "";
    } catch (refusal) {
      this.error.textContent = refusal.message;
    }
  }

  offer(kinds) {
    const radios = kinds.map((kind, place) => {
      const input = element("input", { type: "radio", name: "plot", checked: place === 0 });
      input.onchange = () => this.draw(kind);
      return element("label", {}, input, spoken(kind));
    });
    this.switcher.replaceChildren(...radios);
    this.switcher.hidden = kinds.length < 2;
  }
}
