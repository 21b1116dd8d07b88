// Puts each part of a refusal beside what caused it.

import { byId } from "./dom.js";

const ABOUT_THE_MODEL = ["invalid-model", "malformed-body", "unsupported-media-type", "infinite-value", "undefined-value"];

export function clearComplaints(fields) {
  for (const field of fields) field.complain("");
  byId("model-error").textContent = byId("request-error").textContent = "";
}

// The service writes a field's fault as "path.to.field: reason", and joins faults with "; ".
function fieldFault(fault, fields) {
  const [, path, reason] = fault.match(/^([\w.-]+)\S*: (.*)/s) ?? [];
  const name = path?.replace(/^(mdp\.)?(params\.)?/, "").split(".")[0];
  const field = fields.find((field) => field.name === name);
  return field && { field, reason };
}

// Other refusals are sentences. One that opens or ends with a field's name, or says to set
// `name=`, is about that field.
function sentenceFault(fault, fields) {
  const words = fault.match(/\w+/g) ?? [];
  const field = fields.find(({ name }) => name === words[0] || name === words.at(-1) || fault.includes(` ${name}=`));
  return field && { field, reason: fault };
}

export function complain(refusal, fields) {
  const general = byId(ABOUT_THE_MODEL.includes(refusal.type) ? "model-error" : "request-error");
  const unplaced = [];
  const placed = [];
  for (const fault of refusal.message.split(/; (?=[\w.-]+\S*: )/)) {
    const found = fieldFault(fault, fields) ?? sentenceFault(fault, fields);
    if (!found) unplaced.push(fault);
    // A field with parts can have a fault in each, and has room for one.
    else if (!placed.includes(found.field)) {
      found.field.complain(found.reason);
      placed.push(found.field);
    }
  }
  general.textContent = unplaced.join("; ");
  placed[0]?.input.focus();
  (placed[0]?.error ?? general).scrollIntoView({ block: "nearest" });
}
