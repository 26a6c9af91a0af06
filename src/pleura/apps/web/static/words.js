// Wording that the screen and the printed summary share.

export const ZONES = {
  R1: "Right upper front",
  R2: "Right lower front",
  R3: "Right side",
  L1: "Left upper front",
  L2: "Left lower front",
  L3: "Left side",
};
const MODALITIES = { ultrasound: "Ultrasound", xray: "X-ray", ct: "CT", other: "Other" };

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => (text ? capital(text).replace(/\.?$/, ".") : "");
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const spaced = (name) => name.replaceAll("_", " ");
export const fieldName = (name) => capital(spaced(name));
export const answeredCount = (scans) => scans.filter((scan) => scan.row.prediction !== null).length;

const POOLS = { mean: "the mean of the scans", max: "the worst scan", sum: "the sum of the scans" };
const rounded = (score) => String(Number(score.toPrecision(3)));

export function modelLine({ modality, target, classes, scale }) {
  const gives = {
    classes: `It knows only: ${classes.join(", ")}`,
    findings: `It looks only for: ${classes.map(spaced).join(", ")}`,
    score: `It gives a score from ${scale?.map(rounded).join(" to ")}`,
  };
  return `${MODALITIES[modality]}. ${gives[target]}.`;
}

export const asserted = (findings) =>
  Object.keys(findings).filter((name) => ["found", "suspected"].includes(findings[name]));

/** A mark as well as words, so that no status rests on colour. The style sheet draws a refusal's mark. */
export function verdict({ row: { status, prediction: said, low, high }, findings }) {
  let prediction = said;
  if (typeof said === "number") prediction = `${rounded(said)} (${rounded(low)} to ${rounded(high)})`;
  if (Object.keys(findings).length) prediction = asserted(findings).map(spaced).join(", ") || "no finding";
  return {
    ok: { mark: "→", words: prediction },
    uncertain: { mark: "?", words: `Uncertain, leaning to ${prediction}` },
    refused: { mark: "", words: "Refused: no result" },
    error: { mark: "!", words: "Error: no result" },
  }[status];
}

/** Likeliest first, or for findings the most urgent first, each with its `state`. */
export function probabilities({ row, percents, findings }) {
  const all = Object.keys(percents).map((name) => ({
    name: Object.hasOwn(findings, name) ? spaced(name) : name,
    shown: percents[name],
    value: row[`p_${name}`],
    state: Object.hasOwn(findings, name) && findings[name],
    rank: Object.keys(findings).indexOf(name),
  }));
  return all.sort((one, other) => one.rank - other.rank || other.value - one.value);
}

export const scanName = ({ row, files }) =>
  files > 1 ? `Series of ${files} files, from ${row.path}` : row.path;

/** The answer to show first: a single scan's own, as in `pleura predict`, or else the pooled one. */
export const leading = (reply) => (reply.scans.length === 1 ? reply.scans[0] : reply.patient);

export const evidenceKey = ({ explained, rival }) =>
  `Orange and outlined: for ${explained}. Blue and hatched: for ${rival}. ` +
  "This is what the model used, which is not always disease.";

export const SIGNS_KEY =
  "Pleural line solid, A-lines dashed, B-lines dotted, consolidation (C), effusion (E) and " +
  "white lung (W) outlined. " +
  "Signs are measured apart from the model, and can be wrong. " +
  "Sliding and grades are not validated on real patients.";

export const repeatWarnings = ({ repeated, scans }) =>
  repeated.map((places) => {
    const names = places.map((place) => scans[place].zone ?? scanName(scans[place]));
    return `${names.join(", ")} are one and the same scan, which counts ${places.length} times. Check the files.`;
  });

/** What the answer rests on, as pairs of a name and a value. */
export function facts({ model, values, scans, repeated, grade_sum: sum, graded_zones: zones, left_out: leftOut }) {
  const different = scans.length - repeated.flat().length + repeated.length;
  const repeats = repeated.length ? `, but only ${different} different` : "";
  const more = leftOut.length > 3 ? ` and ${leftOut.length - 3} more` : "";
  return [
    ["Model", model.name],
    scans.length > 1 ? ["Scans used", `${answeredCount(scans)} of ${scans.length}${repeats}`] : ["Scan", scanName(scans[0])],
    scans.length > 1 && ["Pooled as", POOLS[model.pool]],
    ...values.map(({ name, words }) => [fieldName(name), words]),
    zones && ["Aeration score (not validated)", `${sum} of ${3 * zones}, over ${count(zones, "zone")}`],
    leftOut.length && ["Left out, as not scans", leftOut.slice(0, 3).join(", ") + more],
  ].filter(Boolean);
}
