// The page. A result is cleared as soon as the case or the model that gave it changes.

import { card } from "./card.js";
import { Case } from "./case.js";
import { analyse, hasToken, listModels, readValues, useToken } from "./client.js";
import { drawClinical, shownValues, showReadings } from "./clinical.js";
import { byId, fill, make, tell } from "./dom.js";
import { Picker } from "./picker.js";
import { results } from "./results.js";
import { summary } from "./summary.js";
import { answeredCount, modelLine } from "./words.js";

const SMALL_UPLOAD_BYTES = 50e6;

let models = [];
let analysing = false;
/** It aborts every call that was made for the form as it is now. */
let calls = new AbortController();
const patient = new Case(clearResult);
const picker = new Picker(patient, (words) => {
  clearResult();
  complain(words);
});
const model = () => models[byId("model").selectedIndex];
const fields = () => model().clinical.filter((field) => !(field.is_zone && picker.byZone));
const fieldNames = () => fields().map(({ name }) => name);

/** Called on every change of the case, the mode or the model. */
function clearResult() {
  calls.abort();
  calls = new AbortController();
  analysing = false;
  fill(byId("results"));
  fill(byId("summary"));
  tell(byId("problem"), "");
  showReadings([]);
  if (model()) draw();
}

function draw() {
  picker.draw(model().modality);
  drawClinical(fields(), patient);
  byId("whose").hidden = !patient.isOpen(fieldNames());
  byId("whose-words").textContent = patient.mayMix(fieldNames())
    ? "Scans or values from the last analysis are still here. Are the new scans of the same patient?"
    : "The new scans have replaced the last ones. If the patient is the same, both can be used.";
  const next = patient.scans.length ? "Press Analyse." : "Add a patient's scans, then press Analyse.";
  byId("waiting").hidden = byId("results").hasChildNodes();
  byId("progress").hidden = !analysing;
  byId("analyse").ariaDisabled = String(analysing);
  byId("analyse").textContent = analysing ? "Analysing…" : "Analyse";
  byId("waiting-title").textContent = analysing ? "Analysing…" : "No result yet";
  byId("waiting-words").textContent =
    `${analysing ? "" : next} Scans are deleted from the server as soon as they are analysed.`;
}

function complain(words) {
  tell(byId("problem"), words);
  byId("problem").scrollIntoView({ block: "nearest" });
}

async function submit(event) {
  event.preventDefault();
  if (analysing) return;
  clearResult();
  if (!patient.scans.length) return complain("Add a scan first.");
  if (patient.mayMix(fieldNames())) return byId("whose").focus();
  patient.send();
  analysing = true;
  draw();
  const { signal } = calls;
  try {
    await answer(signal);
  } catch (error) {
    if (signal.aborted) return;
    complain(error.message);
    if (error.status === 401) askToken(true);
  }
  if (signal.aborted) return;
  analysing = false;
  draw();
}

async function answer(signal) {
  // The server may have been started again, with another model of the same name.
  const before = JSON.stringify([model().name, model().clinical]);
  showModels(await listModels(signal));
  if (before !== JSON.stringify([model().name, model().clinical])) {
    throw new Error("The server's model has changed. Check the model and the values, and press Analyse again.");
  }
  const [used, values] = [model(), shownValues()];
  const wrong = showReadings(await readValues(used, values, signal));
  if (wrong) return wrong.focus();
  const scans = patient.scans.map((one) => ({ ...one, zone: picker.byZone ? one.zone : undefined }));
  const ask = async (explain) => {
    const reply = await analyse(used, values, scans, explain, signal);
    signal.throwIfAborted();
    if (reply.model_id !== used.id) throw new Error("The server was started again. Press Analyse again.");
    return { ...reply, model: used, values: reply.values.filter(({ name }) => values.has(name)) };
  };
  if (!worthSendingTwice(scans, used)) return show(await ask(true));
  const first = await ask(false);
  if (!answeredCount(first.scans)) return show(first);
  show({ ...first, pending: true });
  try {
    show(await ask(true));
  } catch (error) {
    if (!signal.aborted) show({ ...first, failure: error.message });
  }
}

/** Explaining several scans or findings takes far longer than answering, so answers come first. */
const worthSendingTwice = (scans, { target }) =>
  (scans.length > 1 || target === "findings") &&
  scans.reduce((sum, { file }) => sum + file.size, 0) <= SMALL_UPLOAD_BYTES;

/** `reply.pending` says that explanations will follow, and `reply.failure` why they did not. */
function show(reply) {
  const place = byId("results");
  const lines = () => [...place.querySelectorAll("details")];
  const stops = () => [...place.querySelectorAll("#outcome, .title button, summary")];
  const isFirst = !place.hasChildNodes();
  // A second reply leaves the reader where they were.
  const opened = isFirst ? 0 : lines().findIndex((line) => line.open);
  const focused = isFirst ? 0 : stops().indexOf(document.activeElement);
  fill(place, results(reply));
  fill(byId("summary"), reply.pending ? make("p", "The result is not complete yet. Print it again in a moment.") : summary(reply));
  byId("waiting").hidden = true;
  lines()[opened]?.setAttribute("open", "");
  stops()[focused]?.focus({ preventScroll: true });
  if (isFirst || reply.failure) byId("outcome").scrollIntoView({ block: "nearest" });
}

/** The chosen model stays chosen, if the server still has one of that name. */
function showModels(served) {
  const chosen = model()?.name;
  models = served;
  fill(byId("model"), models.map(({ name }) => new Option(name, name, false, name === chosen)));
  showModel();
  draw();
}

function showModel() {
  byId("model-line").textContent = modelLine(model());
  fill(byId("card"), card(model()));
}

function askToken(wrong) {
  document.querySelector("main").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  byId("wrong-token").hidden = !wrong;
  byId("token").focus();
}

async function start() {
  try {
    showModels(await listModels());
  } catch (error) {
    if (error.status === 401) return askToken(hasToken());
    return tell(byId("unreachable"), `${error.message} Then reload this page.`);
  }
  clearResult();
  tell(byId("unreachable"), "");
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !hasToken();
  document.querySelector("main").hidden = false;
  if (hasToken()) byId("model").focus();
}

function settle(how) {
  how.call(patient);
  byId("analyse").focus();
}

byId("inputs").addEventListener("submit", submit);
byId("model").addEventListener("change", () => {
  showModel();
  clearResult();
});
byId("modes").addEventListener("change", clearResult);
// A failure here is reported when Analyse is pressed.
byId("clinical").addEventListener("change", () => readValues(model(), shownValues(), calls.signal).then(showReadings, () => {}));
byId("same-patient").addEventListener("click", () => settle(patient.samePatient));
byId("other-patient").addEventListener("click", () => settle(patient.otherPatient));
byId("clear").addEventListener("click", () => patient.clear());
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  byId("token").value = "";
  start();
});
byId("sign-out").addEventListener("click", () => {
  useToken("");
  patient.clear();
  askToken(false);
});
// The Back button must not bring a patient back.
addEventListener("pagehide", () => patient.clear());
start();
