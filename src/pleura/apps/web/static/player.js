// A scan's frames, with the evidence and the signs as layers over them.

import { make } from "./dom.js";

const stillness = matchMedia("(prefers-reduced-motion: reduce)");

const keyPlace = (pictures) =>
  pictures.numbers.indexOf(pictures.signs_frame ?? pictures.evidence_frame);

/** The frame that the drawing was made for, with its layers. */
export function poster(pictures) {
  const layer = (name) => pictures[name] && make(`img.${name}`, { src: pictures[name], alt: "" });
  const alt = "The scan, with the evidence and any signs drawn on it";
  const frame = make("img.frame", { src: pictures.frames[keyPlace(pictures)], alt });
  return make("div.stage", frame, layer("evidence"), layer("signs"));
}

export function player(pictures) {
  const { frames, numbers, frames_a_second: rate } = pictures;
  const stage = poster(pictures);
  const noun = rate ? "Frame" : "Slice";
  const slider = make("input", { type: "range", max: frames.length - 1, ariaLabel: noun });
  const counter = make("span.counter");
  const button = make("button.play", { type: "button" });
  let timer = null;

  function show(place) {
    slider.value = place;
    stage.firstChild.src = frames[place];
    counter.textContent = `${noun} ${numbers[place] + 1} of ${pictures.frame_count}`;
    slider.ariaValueText = counter.textContent;
    // Another slice is another place in the body, where this evidence does not lie.
    stage.classList.toggle("elsewhere", !rate && place !== keyPlace(pictures));
  }

  function step() {
    if (!stage.isConnected) play(false);
    else if (!stage.closest("details:not([open])")) show((+slider.value + 1) % frames.length);
  }

  function play(on) {
    clearInterval(timer);
    timer = on ? setInterval(step, 1000 / rate) : null;
    button.textContent = on ? "Pause" : "Play";
  }

  function toggle(name, words) {
    const layer = stage.querySelector(`.${name}`);
    const onchange = ({ target }) => (layer.hidden = !target.checked);
    return layer && make("label", make("input", { type: "checkbox", checked: true, onchange }), words);
  }

  button.onclick = () => play(!timer);
  slider.oninput = () => {
    play(false);
    show(+slider.value);
  };
  const several = frames.length > 1;
  show(keyPlace(pictures));
  play(several && rate && !stillness.matches);
  return make(
    "div.player",
    stage,
    several && make("div.controls", rate && button, slider, counter),
    make("div.controls", toggle("evidence", "Evidence"), toggle("signs", "Signs")),
  );
}

/** Which frames the layers were measured on. */
export function origins({ frame_count: all, frames_a_second: rate, ...pictures }) {
  if (all === 1) return "";
  const signs = pictures.signs ? `, and signs from frame ${pictures.signs_frame + 1}` : "";
  return `Evidence is from ${rate ? "frame" : "slice"} ${pictures.evidence_frame + 1}${signs}.`;
}
