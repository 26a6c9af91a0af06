// A scan's frames, with the evidence and the signs as layers over them.

import { make } from "./dom.js";

const stillness = matchMedia("(prefers-reduced-motion: reduce)");

const keyPlace = (pictures) =>
  pictures.numbers.indexOf(pictures.signs_frame ?? pictures.evidence_frame);

/** The frame that the drawing was made for, with its layers. */
export function poster(pictures) {
  // A dragged picture would be dropped on the page as a new scan.
  const image = (name, src, alt = "") => src && make(`img.${name}`, { src, alt, draggable: false });
  const frame = image("frame", pictures.frames[keyPlace(pictures)], "The scan, with the evidence and any signs drawn on it");
  return make("div.stage", frame, image("evidence", pictures.evidence), image("signs", pictures.signs));
}

const nounOf = (pictures) => (pictures.frames_a_second ? "Frame" : "Slice");
const placeName = (pictures, place) => `${nounOf(pictures)} ${pictures.numbers[place] + 1} of ${pictures.frame_count}`;

/** Which frame or slice `poster` shows. */
export const posterName = (pictures) => pictures.frame_count > 1 && placeName(pictures, keyPlace(pictures));

export function player(pictures) {
  const { frames, numbers, frames_a_second: rate } = pictures;
  const stage = poster(pictures);
  const noun = nounOf(pictures);
  const slider = make("input", { type: "range", max: frames.length - 1, ariaLabel: noun });
  const counter = make("span.counter");
  const button = make("button.play", { type: "button" });
  let timer = null;

  function show(place) {
    slider.value = place;
    stage.firstChild.src = frames[place];
    counter.textContent = placeName(pictures, place);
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

  function stopAt(place) {
    play(false);
    show(place);
  }

  function mark(number) {
    const tick = make("span", { title: `${noun} ${number + 1}` });
    tick.style.left = `${(100 * numbers.indexOf(number)) / (frames.length - 1)}%`;
    return tick;
  }

  const jump = (number) =>
    make("button", { type: "button", onclick: () => stopAt(numbers.indexOf(number)) }, `${noun} ${number + 1}`);

  button.onclick = () => play(!timer);
  slider.oninput = () => stopAt(+slider.value);
  const several = frames.length > 1;
  show(keyPlace(pictures));
  play(several && rate && !stillness.matches);
  return make(
    "div.player",
    stage,
    several && [
      make("div.controls", rate && button, make("div.slider", slider, make("div.ticks", pictures.named.map(mark))), counter),
      make("div.controls.named", make("span.quiet", "Named in the result:"), pictures.named.map(jump)),
    ],
    make("div.controls", toggle("evidence", "Evidence"), toggle("signs", "Signs")),
  );
}

/** Which frames the layers were measured on. */
export function origins({ frame_count: all, frames_a_second: rate, ...pictures }) {
  if (all === 1) return "";
  const signs = pictures.signs ? `, and signs from frame ${pictures.signs_frame + 1}` : "";
  return `Evidence is from ${rate ? "frame" : "slice"} ${pictures.evidence_frame + 1}${signs}.`;
}
