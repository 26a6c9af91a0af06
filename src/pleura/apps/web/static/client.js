// Calls to the API. The token is kept in this tab's memory only.

let token = "";
export const useToken = (text) => (token = text.trim().replace(/[^!-~]/g, "?"));

async function call(path, options, unreachable) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error(unreachable);
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const words = reply?.detail ?? `The server's reply was not understood (${response.status}).`;
  throw Object.assign(new Error(words), { status: response.status });
}

const UNREACHABLE = "The server did not answer. Check that it is still running";

export const listModels = () => call("v1/models", {}, `${UNREACHABLE}, and reload this page.`);

export function analyse(model, files, values, explain, signal) {
  const body = new FormData();
  for (const [name, value] of values) body.append(name, value);
  for (const { zone, file } of files) body.append(zone ?? "file", file, file.name);
  return call(
    `v1/models/${encodeURIComponent(model.name)}/patient?explain=${explain}`,
    { method: "POST", body, signal },
    `${UNREACHABLE}, and that the files have not moved.`,
  );
}
