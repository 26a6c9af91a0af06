// Calls to the API. The token is kept in this tab's memory only.

let token = "";
export const useToken = (text) => (token = text.trim().replace(/[^!-~]/g, "?"));
export const hasToken = () => token !== "";

/** The reply's JSON. `advice` says what to do if the server does not answer. */
export async function call(path, options, advice = "Check that it is still running") {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error(`The server did not answer. ${advice}.`);
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const words = reply?.detail ?? `The server's reply was cut short or not understood (${response.status}).`;
  throw Object.assign(new Error(words), { status: response.status });
}

/** A field that the page does not show is sent empty. */
function post(model, action, values, scans, signal, advice) {
  const body = new FormData();
  for (const { name } of model.clinical) body.append(name, values.get(name) ?? "");
  for (const { zone, file, path } of scans) body.append(zone ?? "file", file, path);
  return call(`v1/models/${encodeURIComponent(model.name)}/${action}`, { method: "POST", body, signal }, advice);
}

export const listModels = (signal) => call("v1/models", { signal });

export const readValues = async (model, values, signal) =>
  model.clinical.length ? post(model, "values", values, [], signal) : [];

export const analyse = (model, values, scans, explain, signal) =>
  post(model, `patient?explain=${explain}`, values, scans, signal, "Check that it is still running, and that the files have not moved");
