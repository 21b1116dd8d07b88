// The second step of the form: an algorithm and its options.

import { byId, element } from "./dom.js";
import { makeFields, showFields, valuesOf } from "./fields.js";

const GROUPS = { solver: "Solve the model", learner: "Learn from experience" };
const IN_VIEW = ["policy", "horizon", "episodes", "runs", "alpha", "epsilon", "function"];
// The page fills these in itself.
const NOT_OFFERED = ["algorithm", "mdp", "dataset", "include"];

export class AlgorithmForm {
  fields = [];

  constructor(algorithms) {
    this.algorithms = algorithms;
    const groups = Object.entries(GROUPS).map(([kind, label]) => {
      const members = algorithms.filter((algorithm) => algorithm.kind === kind);
      return element("optgroup", { label }, ...members.map(({ name }) => new Option(name)));
    });
    byId("algorithm").replaceChildren(...groups);
    byId("algorithm").value = "auto";
    byId("algorithm").onchange = () => this.show();
    byId("as-job").onchange = () => this.nameButton();
    this.show();
  }

  get chosen() {
    return this.algorithms.find(({ name }) => name === byId("algorithm").value);
  }

  get isJob() {
    return this.chosen.kind === "learner" || byId("as-job").checked;
  }

  read() {
    const options = valuesOf(this.fields);
    if (this.chosen.kind === "solver" && byId("trace").checked) options.include = ["V", "Q", "policy", "trace"];
    return { name: this.chosen.name, isJob: this.isJob, options };
  }

  show() {
    const { summary, kind, options, example } = this.chosen;
    const required = options.required ?? [];
    const typed = valuesOf(this.fields);
    const names = Object.keys(options.properties).filter((name) => !NOT_OFFERED.includes(name));
    this.fields = makeFields(options, names);
    const inView = ({ name }) => required.includes(name) || IN_VIEW.includes(name);
    for (const field of this.fields.filter(inView)) {
      // What was typed carries over, so that two algorithms are easy to run alike.
      const value = typed[field.name] ?? (required.includes(field.name) ? example[field.name] : undefined);
      if (value !== undefined) field.value = value;
    }
    const place = ({ name }) => IN_VIEW.indexOf(name);
    showFields(byId("main-fields"), this.fields.filter(inView).sort((a, b) => place(a) - place(b)));
    showFields(byId("more-fields"), this.fields.filter((field) => !inView(field)));
    byId("algorithm-summary").textContent = summary.replaceAll("`", "");
    byId("solver-switches").hidden = kind === "learner";
    this.nameButton();
  }

  nameButton() {
    byId("submit").textContent = this.isJob ? "Start job" : "Solve";
  }
}
