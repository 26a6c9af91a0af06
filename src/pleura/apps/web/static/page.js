// The page's state. A result is shown only beside the very inputs that gave it.

import { card } from "./card.js";
import { analyse, listModels, useToken } from "./client.js";
import { askClinical, clinicalValues } from "./clinical.js";
import { byId, fill, tell } from "./dom.js";
import { Picker } from "./picker.js";
import { results } from "./results.js";
import { summary } from "./summary.js";
import { MODALITIES } from "./words.js";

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
  showWaiting();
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
  const { signal } = (request = new AbortController());
  const values = clinicalValues(model());
  showWaiting();
  try {
    const reply = await analyse(model(), picker.chosen, values, signal);
    if (!signal.aborted) show(reply, values);
  } catch (error) {
    if (signal.aborted) return;
    forget();
    tell(byId("problem"), error.message);
    if (error.status === 401) askToken(true);
  }
}

function show(reply, values) {
  forget();
  picker.markAnswered();
  byId("waiting").hidden = true;
  fill(byId("results"), results(reply, model(), values));
  fill(byId("summary"), summary(reply, model(), values));
  byId("outcome").focus({ preventScroll: true });
  byId("outcome").scrollIntoView({ block: "nearest" });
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
}

byId("inputs").addEventListener("submit", submit);
byId("model").addEventListener("change", chooseModel);
byId("clinical").addEventListener("input", forget);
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
