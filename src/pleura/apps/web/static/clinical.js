// The fields for a model's clinical values.

import { byId, fill, make } from "./dom.js";
import { fieldName } from "./words.js";

const HINTS = { weeks: "weeks, as 32+4", number: "a number", category: "" };

const inputs = () => [...byId("clinical").querySelectorAll("input, select")];

/** The inputs whose value went into a result, and has not been typed again since. */
const answered = new Set();
byId("clinical").addEventListener("input", ({ target }) => answered.delete(target));

export const oldValues = {
  mark: () => inputs().forEach((input) => input.value && answered.add(input)),
  any: () => answered.size > 0,
  keep: () => answered.clear(),
  drop() {
    for (const input of answered) input.value = "";
    answered.clear();
  },
};

export function askClinical(model) {
  answered.clear();
  byId("clinical-part").hidden = !model.clinical.length;
  fill(byId("clinical"), model.clinical.map(field));
}

/** Pairs of a name and what was typed. */
export function clinicalValues(model) {
  return model.clinical.map(({ name }, place) => [name, inputs()[place].value]);
}

// The inputs have no names, since one such as "mode" would hide the form's own.
function field({ name, kind, categories }) {
  const input = categories.length
    ? make("select", new Option("Unknown or other", ""), categories.map((c) => new Option(c, c)))
    : make("input", { placeholder: HINTS[kind], maxLength: 200, spellcheck: false });
  return make("label", make("span", fieldName(name)), input);
}
