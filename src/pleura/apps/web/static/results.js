// A reply on the screen.

import { list, make } from "./dom.js";
import { origins, player } from "./player.js";
import * as words from "./words.js";

const PENDING = "Drawing the evidence…";

export function headline(kind, row) {
  const { mark, words: text } = words.verdict(row);
  const sign = make("span.mark", { ariaHidden: "true" }, mark);
  return make(`${kind}.verdict.${row.status}`, sign, make("span", text));
}

export const reason = (row) => row.reason && make("p.reason", words.sentence(row.reason));

export const scope = (reply) =>
  reply.scope && make("p.cautions.scope", make("b", "About the model: "), reply.scope);

export function bars(answer) {
  const rows = words.chances(answer).map(({ name, shown, value }) => {
    const bar = make("span");
    bar.style.width = `${100 * value}%`;
    const track = make("td.track", make("div", bar));
    return make("tr", make("th", { scope: "row" }, make("span", name)), track, make("td", shown));
  });
  return rows.length > 0 && make("table.bars", { ariaLabel: "Probabilities" }, rows);
}

export const factList = (pairs) =>
  make("dl.facts", pairs.map(([name, value]) => make("div", make("dt", name), make("dd", value))));

/** `pending` says that a reply with explanations will follow. */
export function results(reply, model, values, pending) {
  const answer = words.leading(reply);
  const lone = reply.scans.length === 1;
  const print = make("button", { type: "button", onclick: () => window.print() }, "Print or save");
  const top = make(
    `section.panel.outcome.${answer.row.status}`,
    { id: "outcome", tabIndex: -1, ariaLabel: "Result" },
    make("div.title", make("h2", lone ? "Result for this scan" : "Result for the patient"), print),
    make("div.halves", make("div", headline("p", answer.row), reason(answer.row)), bars(answer)),
    factList(words.facts(reply, model, values)),
    scope(reply),
  );
  if (lone && pending) return [top, make("p.panel.quiet", PENDING)];
  if (lone) return [top, answer.explanation && make("section.panel", why(answer))];
  const title = make("div.title", make("h2", "Each scan"), pending && make("p.quiet", PENDING));
  return [top, make("section.panel.scans", title, reply.scans.map(scanLine))];
}

function scanLine(scan) {
  const { row, zone } = scan;
  const heading = [
    make(
      "span.which",
      zone && make("b", `${zone} · ${words.ZONES[zone]}`),
      make(zone ? "bdi.quiet" : "bdi", words.scanName(scan)),
    ),
    headline("span", row),
    make("span.chance", row.prediction !== null && scan.percents[row.prediction]),
  ];
  if (row.prediction === null) return make("div.scan", make("div.line", heading), reason(row));
  const numbers = [reason(row), bars(scan)];
  const body = make("div.inside", scan.explanation ? why(scan, numbers) : numbers);
  return make("details.scan", { name: "scan" }, make("summary.line", heading), body);
}

function why(scan, numbers) {
  const { reasons, signs, pictures } = scan.explanation;
  const strip = { src: pictures?.m_mode, alt: "M-mode: depth by time along the ray marked M" };
  const stripKey = "Depth by time, at M. Sliding lung looks grainy below the pleural line.";
  const key = pictures && [words.evidenceKey(scan), pictures.signs && words.SIGNS_KEY, origins(pictures)];
  return make(
    "div.why",
    pictures
      ? make("figure", player(pictures), make("figcaption", key.map((line) => line && make("p", line))))
      : make("p.quiet", "The scan could not be drawn."),
    make(
      "div",
      numbers,
      make("h3", "Reasons"),
      list("ul", reasons) || make("p", "No one place or measure decides the answer."),
      signs.length > 0 && [make("h3", "Signs"), list("ul", signs)],
      strip.src && [
        make("h3", "M-mode"),
        make("figure.strip", make("img", strip), make("figcaption", stripKey)),
      ],
    ),
  );
}
