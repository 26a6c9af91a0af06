// The fields for a model's clinical values.

import { byId, fill, make } from "./dom.js";
import { fieldName, sentence } from "./words.js";

const inputs = () => [...byId("clinical").querySelectorAll("input, select")];
const noteOf = (input) => input.closest("div").querySelector(".note");
let drawn = "";

/** Inputs are made again only if the fields differ, so that typing keeps its place. */
export function drawClinical(fields, patientCase) {
  if (drawn !== JSON.stringify(fields)) {
    drawn = JSON.stringify(fields);
    byId("clinical-part").hidden = !fields.length;
    fill(byId("clinical"), fields.map((one, place) => field(one, place, patientCase)));
  }
  for (const input of inputs()) {
    const text = patientCase.text(input.field);
    if (input.value !== text) input.value = text;
    if (input.selectedIndex < 0) input.value = "";
  }
}

/** What the fields show, by name. */
export const shownValues = () => new Map(inputs().map((input) => [input.field, input.value]));

/** Puts each of the server's readings at its field, and gives the first field with a problem. */
export function showReadings(readings) {
  for (const input of inputs()) {
    const { words = "", problem = "" } = readings.find(({ name }) => name === input.field) ?? {};
    const isRead = input.tagName === "INPUT" && words && words !== input.value.trim();
    input.ariaInvalid = String(Boolean(problem));
    noteOf(input).textContent = problem ? sentence(problem) : isRead ? sentence(words.startsWith("unknown") ? words : `used as ${words}`) : "";
  }
  return inputs().find((input) => input.ariaInvalid === "true");
}

// The inputs have no names, since one such as "mode" would hide the form's own.
function field({ name, kind, categories, unit, range }, place, patientCase) {
  const input = categories.length
    ? make("select", new Option("Unknown or other", ""), categories.map((c) => new Option(c, c)))
    : make("input", { maxLength: 200, spellcheck: false });
  Object.assign(input, { field: name, oninput: () => patientCase.type(name, input.value) });
  input.setAttribute("aria-describedby", `hint-${place} note-${place}`);
  const form = kind === "weeks" ? "weeks, as 32+4" : unit || (kind === "number" && "a number");
  const hint = [form, range && `trained on about ${range[0]} to ${range[1]}`].filter(Boolean);
  return make(
    "div",
    make("label", make("span", fieldName(name)), input),
    make("p.quiet", { id: `hint-${place}` }, sentence(hint.join("; "))),
    make("p.note", { id: `note-${place}`, ariaLive: "polite" }),
  );
}
