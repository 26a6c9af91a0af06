// What a model says about itself.

import { list, make } from "./dom.js";
import { count, spaced } from "./words.js";

const METRICS = {
  balanced_accuracy: "Balanced accuracy",
  sensitivity: "Sensitivity",
  specificity: "Specificity",
  auc: "AUC",
  mae: "Mean absolute error",
  spearman: "Spearman",
};

// Rounding must not promise perfection.
const shown = (value) => (value < 1 ? Math.min(value, 0.999) : value).toFixed(3);

export function card({ name, recipe, positive, card: { about, cautions, figures, ...rest } }) {
  const level = figures.subject ? "subject" : "scan";
  const measured = [
    ...Object.entries(METRICS).map(([key, title]) => [title, figures[level]?.[key]]),
    ...Object.entries(rest.findings).map(([name, one]) => [`AUC, ${spaced(name)}`, one.figures.scan.auc]),
  ];
  const tiles = measured.map(([title, metric]) => {
    if (!metric) return null;
    const range = make("small", `${shown(metric.low)} to ${shown(metric.high)}`);
    return make("div", make("dt", title), make("dd", make("b", shown(metric.value)), range));
  });
  const classes = Object.entries(rest.training).map(
    ([label, { patients }]) => `${label} (${count(patients, "patient")})`,
  );
  const meaning = positive === null ? "means over the classes" : `for finding ${positive}`;
  const method =
    `Metrics are by ${level === "subject" ? "patient" : "scan"}, with 95% confidence intervals. ` +
    (figures[level]?.sensitivity ? `Sensitivity and specificity are ${meaning}. ` : "") +
    `Tested by ${rest.testing}. ` +
    `Trained on ${rest.created} with the recipe ${recipe}, on ${classes.join(", ")}.`;
  return [
    make("h2", `About the model ${name}`),
    about.split("\n").map((paragraph) => paragraph && make("p", paragraph)),
    make("dl.metrics", tiles),
    make("p.quiet", method),
    cautions.length > 0 && make("div.cautions", make("h3", "Cautions"), list("ul", cautions)),
  ];
}
