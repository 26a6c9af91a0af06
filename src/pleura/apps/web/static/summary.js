// A reply on one sheet of paper. Only the print style shows it.

import { card } from "./card.js";
import { list, make } from "./dom.js";
import { poster, posterName } from "./player.js";
import { factList, headline, mainAnswer, reason, scope, warnings } from "./results.js";
import * as words from "./words.js";

const MOST_PICTURES = 6;

const isFromElsewhere = ({ signs, signs_frame, evidence_frame }) =>
  signs && signs_frame !== evidence_frame;

export function summary(reply) {
  const { scans, model } = reply;
  const answer = words.leading(reply);
  const when = new Date().toLocaleString(undefined, { dateStyle: "long", timeStyle: "short" });
  const pictured = scans.length <= MOST_PICTURES;
  const drawn = pictured ? scans.map((scan) => scan.explanation?.pictures).filter(Boolean) : [];
  const key = [
    "Outlined: evidence for that scan's answer. Hatched: against it. It is not always disease.",
    drawn.some(isFromElsewhere) && "In a clip, it may come from another frame than the one shown.",
    drawn.some((pictures) => pictures.signs) && words.SIGNS_KEY,
  ];
  return [
    make("h2", scans.length === 1 ? "Result for this scan" : "Result for the patient"),
    make("p.patient", "Patient: ", make("span"), answer.row.subject && `Pseudonym: ${answer.row.subject}`),
    warnings(reply),
    mainAnswer(reply),
    factList([["Analysed", when], ...words.facts(reply)]),
    scope(reply),
    scans.length === 1
      ? inFull(answer)
      : make(pictured ? "div.tiles" : "div.tiles.plain", scans.map((scan) => tile(scan, pictured))),
    drawn.length > 0 && make("p.quiet", key.filter(Boolean).join(" ")),
    make("section.model", card(model)),
  ];
}

const captioned = (pictures, ...captions) =>
  make("figure", poster(pictures), make("figcaption", [...captions, posterName(pictures)].filter(Boolean).join(". ")));

function inFull({ explanation, findings }) {
  if (!explanation) return null;
  const { pictures, reasons, signs } = explanation;
  const found = words.asserted(findings);
  if (pictures && found.length > 1) {
    const map = (name) => captioned({ ...pictures, evidence: pictures.findings[name].evidence }, words.fieldName(name));
    return make("div.tiles.maps", found.map(map));
  }
  const part = (title, lines) => lines.length > 0 && [make("h3", title), list("ul", lines)];
  const text = make("div", part("Reasons", reasons), part("Signs", signs));
  return make("div.halves", pictures && captioned(pictures, pictures.findings[explanation.explained] && words.fieldName(explanation.explained)), text);
}

function tile(scan, pictured) {
  const { row, zone, explanation } = scan;
  const likeliest = words.probabilities(scan).slice(0, 3).map(({ name, shown }) => `${name} ${shown}`);
  const grade = Number.isInteger(explanation?.grade) && `aeration grade ${explanation.grade}`;
  return make(
    "div",
    pictured && explanation?.pictures && captioned(explanation.pictures),
    make("p.name", zone && make("b", `${zone} `), make("bdi", words.scanName(scan))),
    headline("p", scan),
    make("p", [likeliest.join(", "), grade].filter(Boolean).join("; ")),
    (pictured || row.prediction === null) && reason(row),
  );
}
