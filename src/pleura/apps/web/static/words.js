// Wording that the screen and the printed summary share.

export const ZONES = {
  R1: "Right upper front",
  R2: "Right lower front",
  R3: "Right side",
  L1: "Left upper front",
  L2: "Left lower front",
  L3: "Left side",
};
export const MODALITIES = { ultrasound: "Ultrasound", xray: "X-ray", ct: "CT", other: "Other" };

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => (text ? capital(text).replace(/\.?$/, ".") : "");
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const fieldName = (name) => capital(name.replaceAll("_", " "));

/** A mark as well as words, so that no status rests on colour. The style draws that of a refusal. */
export function verdict({ status, prediction: said, low, high }) {
  const prediction =
    typeof said === "number"
      ? `${said.toPrecision(3)} (${low.toPrecision(3)} to ${high.toPrecision(3)})`
      : said?.replaceAll(";", ", ");
  return {
    ok: { mark: "→", words: prediction },
    uncertain: { mark: "?", words: `Uncertain, leaning to ${prediction}` },
    refused: { mark: "", words: "Refused: no result" },
    error: { mark: "!", words: "Error: no result" },
  }[status];
}

/** Likeliest first. */
export const chances = ({ row, percents }) =>
  Object.entries(percents)
    .map(([name, shown]) => ({ name, shown, value: row[`p_${name}`] }))
    .sort((one, other) => other.value - one.value);

export const scanName = ({ row, files }) =>
  files > 1 ? `Series of ${files} files, from ${row.path}` : row.path;

/** A lone scan speaks for itself, as it does in `pleura predict`. */
export const leading = (reply) => (reply.scans.length === 1 ? reply.scans[0] : reply.patient);

export const evidenceKey = ({ explanation }) =>
  `Orange and outlined: for ${explanation.explained}. Blue and hatched: for ${explanation.rival}. ` +
  "This is what the model used, which is not always disease.";

export const SIGNS_KEY =
  "Pleural line solid, A-lines dashed, B-lines dotted, consolidation (C), effusion (E) and " +
  "white lung (W) outlined. " +
  "Signs are measured apart from the model, and can be wrong. " +
  "Sliding and grades are not validated on real patients.";

/** What the answer rests on, as pairs of a name and a value. */
export function facts(reply, model, values) {
  const { scans, grade_sum: sum, graded_zones: zones, left_out: leftOut } = reply;
  const used = scans.filter((scan) => scan.row.prediction !== null).length;
  const more = leftOut.length > 3 ? ` and ${leftOut.length - 3} more` : "";
  return [
    ["Model", model.name],
    scans.length > 1 ? ["Scans used", `${used} of ${scans.length}`] : ["Scan", scanName(scans[0])],
    ...values.map(([name, value]) => [fieldName(name), value.trim() || "unknown"]),
    zones && ["Aeration score (not validated)", `${sum} of ${3 * zones}, over ${count(zones, "zone")}`],
    leftOut.length && ["Left out, as not scans", leftOut.slice(0, 3).join(", ") + more],
  ].filter(Boolean);
}
