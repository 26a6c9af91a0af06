// The page's state. A result is shown only beside the very inputs that gave it.

import { card } from "./card.js";
import { analyse, listModels, useToken } from "./client.js";
import { askClinical, clinicalValues, oldValues } from "./clinical.js";
import { byId, fill, tell } from "./dom.js";
import { Picker } from "./picker.js";
import { results } from "./results.js";
import { summary } from "./summary.js";
import { MODALITIES } from "./words.js";

const SMALL_UPLOAD_BYTES = 50e6;

let models = [];
let request = null;
const picker = new Picker(forget);
const model = () => models[byId("model").selectedIndex];

/** Called on every change of files, values or model. */
function forget() {
  request?.abort();
  request = null;
  fill(byId("results"));
  fill(byId("summary"));
  tell(byId("problem"), "");
  byId("whose").hidden = !mayMixPatients();
  showWaiting();
}

/** New scans lie beside scans or values that an earlier result was about. */
const mayMixPatients = () =>
  picker.chosen.some((one) => !one.answered) && (picker.anyAnswered || oldValues.any());

function settleWhose(same) {
  if (same) {
    oldValues.keep();
    picker.keepAnswered();
  } else {
    oldValues.drop();
    picker.dropAnswered();
  }
  byId("analyse").focus();
}

function showWaiting() {
  const next = picker.chosen.length ? "Press Analyse." : "Add a patient's scans, then press Analyse.";
  byId("waiting").hidden = false;
  byId("progress").hidden = !request;
  byId("analyse").ariaDisabled = String(Boolean(request));
  byId("analyse").textContent = request ? "Analysing…" : "Analyse";
  byId("waiting-title").textContent = request ? "Analysing…" : "No result yet";
  byId("waiting-words").textContent =
    `${request ? "" : next} Scans are deleted from the server as soon as they are analysed.`;
}

async function submit(event) {
  event.preventDefault();
  if (request) return;
  forget();
  if (!picker.chosen.length) return tell(byId("problem"), "Add a scan first.");
  if (mayMixPatients()) return byId("whose").focus();
  const { signal } = (request = new AbortController());
  const values = clinicalValues(model());
  showWaiting();
  try {
    for (const explain of worthSendingTwice(picker.chosen) ? [false, true] : [true]) {
      const reply = await analyse(model(), picker.chosen, values, explain, signal);
      if (signal.aborted) return;
      const pending = !explain && reply.scans.some((scan) => scan.row.prediction !== null);
      show(reply, values, pending);
      if (!pending) return;
    }
  } catch (error) {
    if (signal.aborted) return;
    forget();
    tell(byId("problem"), error.message);
    if (error.status === 401) askToken(true);
  }
}

/** Explaining takes far longer than answering, so the answers to several scans come first. */
const worthSendingTwice = (chosen) =>
  chosen.length > 1 && chosen.reduce((sum, { file }) => sum + file.size, 0) <= SMALL_UPLOAD_BYTES;

function show(reply, values, pending) {
  const place = byId("results");
  const lines = () => [...place.querySelectorAll("details")];
  const stops = () => [...place.querySelectorAll("#outcome, .title button, summary")];
  const isFirst = !place.hasChildNodes();
  // A second reply leaves the reader where they were.
  const opened = isFirst ? 0 : lines().findIndex((line) => line.open);
  const focused = isFirst ? 0 : stops().indexOf(document.activeElement);
  if (!pending) request = null;
  showWaiting();
  picker.markAnswered();
  oldValues.mark();
  byId("waiting").hidden = true;
  fill(place, results(reply, model(), values, pending));
  fill(byId("summary"), summary(reply, model(), values));
  lines()[opened]?.setAttribute("open", "");
  stops()[focused]?.focus({ preventScroll: true });
  if (isFirst) byId("outcome").scrollIntoView({ block: "nearest" });
}

function chooseModel() {
  const { modality, classes } = model();
  byId("model-line").textContent = `${MODALITIES[modality]}. It knows only: ${classes.join(", ")}.`;
  picker.suit(modality);
  askClinical(model());
  fill(byId("card"), card(model()));
  forget();
}

function newPatient() {
  picker.clear();
  if (model()) askClinical(model());
}

function askToken(wrong) {
  document.querySelector("main").hidden = true;
  byId("sign-in").hidden = false;
  byId("wrong-token").hidden = !wrong;
  byId("token").focus();
}

async function start(withToken) {
  try {
    models = await listModels();
  } catch (error) {
    return error.status === 401 ? askToken(withToken) : tell(byId("unreachable"), error.message);
  }
  fill(byId("model"), models.map(({ name }) => new Option(name)));
  tell(byId("unreachable"), "");
  byId("sign-in").hidden = true;
  document.querySelector("main").hidden = false;
  chooseModel();
  newPatient();
  if (withToken) byId("model").focus();
}

byId("inputs").addEventListener("submit", submit);
byId("model").addEventListener("change", chooseModel);
byId("clinical").addEventListener("input", forget);
byId("same-patient").addEventListener("click", () => settleWhose(true));
byId("other-patient").addEventListener("click", () => settleWhose(false));
byId("clear").addEventListener("click", newPatient);
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  byId("token").value = "";
  start(true);
});
// The Back button must not bring a patient back.
addEventListener("pagehide", newPatient);
start(false);
