// A reply on the screen.

import { fill, list, make } from "./dom.js";
import { origins, player } from "./player.js";
import * as words from "./words.js";

const PENDING = "Drawing the evidence…";

export function headline(kind, answer) {
  const { mark, words: text } = words.verdict(answer);
  const sign = make("span.mark", { ariaHidden: "true" }, mark);
  return make(`${kind}.verdict.${answer.row.status}`, sign, make("span", text));
}

export const reason = (row) => row.reason && make("p.reason", words.sentence(row.reason));

export const scope = (reply) =>
  reply.scope && make("p.cautions.scope", make("b", "About the model: "), reply.scope);

export const warnings = (reply) =>
  [...words.repeatWarnings(reply), reply.failure && `The evidence could not be drawn. ${reply.failure}`]
    .filter(Boolean)
    .map((text) => make("p.problem", { role: "alert" }, text));

function track(from, to) {
  const bar = make("span");
  Object.assign(bar.style, { marginLeft: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return make("td.track", make("div", bar));
}

/** The probabilities, or where a score's interval lies on its scale. `parts` scores make a sum. */
export function bars(answer, { scale, pool }, parts = 1) {
  const { prediction, low, high } = answer.row;
  if (typeof prediction === "number") {
    const [least, most] = scale.map((end) => end * (pool === "sum" ? parts : 1));
    const share = (score) => Math.min(Math.max((score - least) / (most - least), 0), 1);
    const ends = make("tr", make("td", `${least}`), track(share(low), share(high)), make("td", `${most}`));
    return make("table.bars.scale", make("caption", "The interval, on the whole scale"), ends);
  }
  const rows = words.probabilities(answer).map(({ name, shown, value, state }) => {
    const heading = make("th", { scope: "row" }, make("span", name));
    const kind = state ? `tr.${state.replaceAll(" ", "-")}` : "tr";
    return make(kind, heading, state && make("td.state", state), track(0, value), make("td", shown));
  });
  const key = Object.keys(answer.findings).length > 0 && "Each finding has its own threshold, which is low for a rare one.";
  return rows.length > 0 && make("table.bars", { ariaLabel: "Probabilities" }, key && make("caption", key), rows);
}

/** The main answer, beside its probabilities. */
export function mainAnswer(reply) {
  const answer = words.leading(reply);
  return make("div.halves", make("div", headline("p", answer), reason(answer.row)), bars(answer, reply.model, words.answeredCount(reply.scans)));
}

export const factList = (pairs) =>
  make("dl.facts", pairs.map(([name, value]) => make("div", make("dt", name), make("dd", value))));

export function results(reply) {
  const { pending, model } = reply;
  const answer = words.leading(reply);
  const lone = reply.scans.length === 1;
  const print = make("button", { type: "button", disabled: pending, onclick: () => window.print() }, "Print or save");
  const top = make(
    `section.panel.outcome.${answer.row.status}`,
    { id: "outcome", tabIndex: -1, ariaLabel: "Result" },
    make("div.title", make("h2", lone ? "Result for this scan" : "Result for the patient"), print),
    warnings(reply),
    mainAnswer(reply),
    factList(words.facts(reply)),
    scope(reply),
  );
  if (lone && pending) return [top, make("p.panel.quiet", PENDING)];
  if (lone) return [top, answer.explanation && make("section.panel", why(answer))];
  const title = make("div.title", make("h2", "Each scan"), pending && make("p.quiet", PENDING));
  return [top, make("section.panel.scans", title, reply.scans.map((scan) => scanLine(scan, model)))];
}

function scanLine(scan, model) {
  const { row, zone } = scan;
  const heading = [
    make(
      "span.which",
      zone && make("b", `${zone} · ${words.ZONES[zone]}`),
      make(zone ? "bdi.quiet" : "bdi", words.scanName(scan)),
    ),
    headline("span", scan),
    make("span.probability", row.prediction !== null && scan.percents[row.prediction]),
  ];
  if (row.prediction === null) return make("div.scan", make("div.line", heading), reason(row));
  const numbers = [reason(row), bars(scan, model)];
  const body = make("div.inside", scan.explanation ? why(scan, numbers) : numbers);
  return make("details.scan", { name: "scan" }, make("summary.line", heading), body);
}

function why(scan, numbers) {
  const { signs, pictures } = scan.explanation;
  const strip = { src: pictures?.m_mode, alt: "M-mode: depth by time along the ray marked M" };
  const stripKey = "Depth by time, at M. Sliding lung looks grainy below the pleural line.";
  const [key, reasons] = [make("p"), make("div")];
  const captions = pictures && [pictures.signs && words.SIGNS_KEY, origins(pictures)].filter(Boolean);
  const figure = pictures && make("figure", player(pictures), make("figcaption", key, captions.map((line) => make("p", line))));

  function explain(one) {
    key.textContent = words.evidenceKey(one);
    fill(reasons, list("ul", one.reasons) || make("p", "No one place or measure decides the answer."));
    if (one.evidence) figure.querySelector(".evidence").src = one.evidence;
  }

  explain(scan.explanation);
  return make(
    "div.why",
    figure || make("p.quiet", "The scan could not be drawn."),
    make(
      "div",
      numbers,
      pictures && mapChooser(scan, explain),
      make("h3", "Reasons"),
      reasons,
      signs.length > 0 && [make("h3", "Signs"), list("ul", signs)],
      strip.src && [
        make("h3", "M-mode"),
        make("figure.strip", make("img", strip), make("figcaption", stripKey)),
      ],
    ),
  );
}

function mapChooser({ findings, explanation: { explained, pictures } }, explain) {
  const options = Object.entries(findings).map(
    ([name, state]) => new Option(`${words.fieldName(name)}: ${state}`, name, false, name === explained),
  );
  const onchange = ({ target }) => explain(pictures.findings[target.value]);
  return options.length > 0 && make("label.maps", make("h3", "Map of"), make("select", { onchange }, options));
}
