// The labelling page. It moves on only once an answer is saved, and takes no answer for a scan that is not yet shown.

import { call as callServer, hasToken, useToken } from "./client.js";
import { byId, fill, make, tell } from "./dom.js";

const AHEAD = 3;
const DETAILS = ["subject", "zone", "chosen_frames", "overlay_boxes"];
const loaded = new Map();
const history = [];
let task, scans, scan, pictures, timer, dragged;
let duplicates = [];
let marked = new Set();
let place = 0;
let waiting = 0;
let saves = Promise.resolve();

const ADVICE = "Start it again, then repeat your last key";
const call = (path, body) => callServer(`v1/${path}`, body && { method: "POST", body: JSON.stringify(body) }, ADVICE);
const complain = (error) => tell(byId("problem"), error.message);
const pathOf = (one) => `scans/${one.id}?key=${one.key}`;

/** Run `work` after all earlier work. Answers are ignored until it has ended. */
function inTurn(work, blocking = true) {
  waiting += blocking;
  document.body.ariaBusy = waiting > 0;
  saves = saves.then(work).catch(complain).finally(() => {
    waiting -= blocking;
    document.body.ariaBusy = waiting > 0;
  });
}

// Answers

const isUnusable = (answer) => Boolean(answer.at(-1));
const isAnswered = (one) => isUnusable(one.answer) || one.answer.slice(0, -1).every(Boolean);
const wasReviewed = (one) => history.some((change) => change.one === one && task.columns[0] in change.cells);

function isDone(one) {
  if (task.settled) return Boolean(one.cells[task.settled]);
  return one.doubt ? wasReviewed(one) : isAnswered(one);
}

function inWords(answer) {
  if (isUnusable(answer)) return "unusable";
  if (task.kind !== "findings" || !answer.some(Boolean)) return answer[0];
  return task.options.filter((_, at) => answer[at] === "1").map(([, name]) => name).join(", ") || "no finding";
}

async function save(one, cells, answer = one.answer) {
  const seen = Object.fromEntries(Object.keys(cells).map((name) => [name, one.cells[name]]));
  try {
    await call(pathOf(one), { cells, seen });
  } catch (error) {
    if (error.status === 409) await refresh();
    throw error;
  }
  const before = { one, cells: seen, answer: one.answer };
  Object.assign(one.cells, cells);
  one.answer = answer;
  tell(byId("problem"), "");
  return before;
}

function give(answer) {
  if (waiting || !pictures) return;
  const one = scan;
  const cells = Object.fromEntries(task.columns.map((name, at) => [name, answer[at]]));
  if (task.settled) cells[task.settled] = "yes";
  inTurn(async () => {
    history.push(await save(one, cells, answer));
    await advance();
  });
}

function choose(at) {
  if (task.kind !== "findings") return give([task.options[at][1], ""]);
  if (waiting) return;
  if (!marked.delete(at)) marked.add(at);
  describe();
}

const confirm = () => give([...task.options.map((_, at) => (marked.has(at) ? "1" : "0")), ""]);
const unusable = () => give([...task.columns.slice(1).map(() => ""), "yes"]);
const skip = () => waiting || inTurn(advance);

function undo() {
  inTurn(async () => {
    if (!history.length) return;
    const { one, cells, answer } = history.at(-1);
    await save(one, cells, answer);
    history.pop();
    await show(one);
  });
}

/** Change a detail of the scan that is shown. `text` is given the cell as it is by then. */
function edit(name, text) {
  const one = scan;
  if (task.blind) return;
  inTurn(async () => {
    history.push(await save(one, { [name]: text(one.cells[name]) }));
    describe();
  }, false);
}

// Moving between scans

function upcoming() {
  const at = scans.indexOf(scan);
  return [...scans.slice(at + 1), ...scans.slice(0, at + 1)].filter((one) => !isDone(one));
}

const advance = () => show(upcoming()[0] ?? scan);
const move = (step) => waiting || inTurn(() => show(scans.at((scans.indexOf(scan) + step) % scans.length)));

function load(one) {
  if (!loaded.has(one)) {
    loaded.set(one, call(pathOf(one)));
    loaded.get(one).catch(() => loaded.delete(one));
  }
  return loaded.get(one);
}

async function show(one) {
  const shown = await load(one);
  const previous = scan;
  [scan, pictures] = [one, shown];
  marked = new Set(one.answer.flatMap((text, at) => (text === "1" ? [at] : [])));
  tell(byId("unreadable"), shown.problem ? `This scan cannot be shown: ${shown.problem}.` : "");
  byId("screen").hidden = Boolean(shown.problem);
  byId("screen").classList.remove("magnified");
  byId("controls").hidden = byId("work").classList.toggle("still", !(shown.frames?.length > 1));
  byId("play").hidden = byId("playing").hidden = !shown.rate;
  document.activeElement.closest("#details") && document.activeElement.blur();
  play(Boolean(shown.rate));
  if (shown.frames) {
    byId("stage").style.setProperty("--aspect", shown.shape[1] / shown.shape[0]);
    byId("slider").max = shown.frames.length - 1;
    showFrame(shown.rate ? 0 : shown.frames.length >> 1);
    await byId("frame").decode().catch(() => {}); // The next frame may already have replaced it.
  }
  describe();
  const wanted = [one, previous, ...upcoming().slice(0, AHEAD)].filter(Boolean);
  for (const held of loaded.keys()) if (!wanted.includes(held)) loaded.delete(held);
  wanted.reduce((last, next) => last.then(() => load(next)), Promise.resolve()).catch(() => {});
}

function describe() {
  const done = scans.filter(isDone).length;
  const said = inWords(scan.answer);
  byId("progress").textContent = `${done} of ${scans.length} ${task.settled ? "settled" : scan.doubt ? "reviewed" : "answered"}`;
  tell(byId("finished"), done === scans.length ? "Every scan has an answer, and all are saved." : "");
  byId("name").textContent = scan.name;
  byId("said").textContent = said ? `Saved as ${said}` : "No answer yet";
  const [first, second] = (scan.raters ?? []).map(inWords);
  tell(byId("raters"), scan.raters ? `First rater: ${first}\n${task.rater}: ${second}` : "");
  const advice = "The model is often the one that is wrong. Give the same answer to keep it.";
  tell(byId("doubt"), scan.doubt && `A model of the other patients doubts ${scan.doubt}. ${advice}`);
  task.options.forEach(([, name], at) => {
    byId("options").children[at].ariaPressed = task.kind === "findings" ? marked.has(at) : said === name;
  });
  const same = duplicates.find((ids) => ids.includes(scan.id)) ?? [];
  const others = scans.filter((one) => one !== scan && same.includes(one.id));
  const link = (one) =>
    make("button", { type: "button", onclick: () => inTurn(() => show(one)) }, one.name,
      isDone(one) && ` (${inWords(one.answer)})`);
  fill(byId("duplicates"), "This is a near-duplicate of:", others.slice(0, 8).map(link));
  byId("duplicates").hidden = !others.length || task.blind;
  for (const name of task.blind ? [] : DETAILS) {
    if (byId(name) !== document.activeElement) byId(name).value = scan.cells[name];
  }
  drawBoxes();
  if (pictures.frames) showFrame(place);
}

// The player, its chosen frames and its boxes

function framesIn(text = "") {
  return (text.match(/\d+(\s*(to|-)\s*\d+)?/g) ?? []).flatMap((part) => {
    const [first, last = first] = part.match(/\d+/g).map(Number);
    return Array.from({ length: Math.min(last, pictures.count) - first + 1 }, (_, at) => first + at);
  });
}

/** "3 to 10; 15", since a spreadsheet would take 3-10 for a date. */
function framesText(numbers) {
  const runs = [];
  for (const number of [...new Set(numbers)].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first} to ${last}`)).join("; ");
}

function pick(run) {
  if (waiting || !pictures.frames) return;
  play(false);
  const number = pictures.numbers[place] + 1;
  edit("chosen_frames", (text) => {
    const chosen = framesIn(text);
    const from = chosen.findLast((one) => one < number) ?? 1;
    if (run) return framesText([...chosen, ...framesIn(`${from} to ${number}`)]);
    return framesText(chosen.includes(number) ? chosen.filter((one) => one !== number) : [...chosen, number]);
  });
}

function showFrame(at) {
  place = (at + pictures.frames.length) % pictures.frames.length;
  const number = pictures.numbers[place] + 1;
  byId("frame").src = pictures.frames[place];
  byId("slider").value = place;
  byId("counter").textContent = `${pictures.rate ? "Frame" : "Slice"} ${number} of ${pictures.count}`;
  byId("stage").classList.toggle("chosen", framesIn(scan.cells.chosen_frames).includes(number));
}

function play(on) {
  clearInterval(timer);
  timer = on && pictures.rate ? setInterval(() => showFrame(place + 1), 1000 / pictures.rate) : null;
  byId("play").textContent = timer ? "Pause" : "Play";
}

function step(to) {
  play(false);
  // A clip is a loop, but the last slice of a series does not lie beside the first.
  if (pictures.rate || pictures.frames?.[to]) showFrame(to);
}

function magnify() {
  const screen = byId("screen");
  screen.classList.toggle("magnified");
  screen.scrollTo((screen.scrollWidth - screen.clientWidth) / 2, (screen.scrollHeight - screen.clientHeight) / 2);
}

function drawBoxes(...more) {
  const [rows, columns] = pictures.shape ?? [1, 1];
  const saved = (scan.cells.overlay_boxes ?? "").split(";").map((part) => part.match(/\d+/g));
  fill(byId("boxes"), [...saved, ...more].filter((box) => box?.length === 4).map((box) => {
    const element = make("div");
    ["left", "top", "width", "height"].forEach((side, at) => {
      element.style[side] = `${(100 * box[at]) / (at % 2 ? rows : columns)}%`;
    });
    return element;
  }));
}

function pixelAt({ clientX, clientY }) {
  const { left, top, width, height } = byId("frame").getBoundingClientRect();
  const within = (share, size) => Math.round(Math.min(Math.max(share, 0), 1) * size);
  return [within((clientX - left) / width, pictures.shape[1]), within((clientY - top) / height, pictures.shape[0])];
}

function boxTo(event) {
  const [[x, y], [u, v]] = [dragged, pixelAt(event)];
  return [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
}

Object.assign(byId("stage"), {
  onwheel(event) {
    if (event.ctrlKey || byId("stage").closest(".magnified, .still")) return;
    event.preventDefault();
    step(place + Math.sign(event.deltaY));
  },
  onpointerdown(event) {
    if (task.blind || event.button) return;
    dragged = pixelAt(event);
    byId("stage").setPointerCapture(event.pointerId);
  },
  onpointermove: (event) => void (dragged && drawBoxes(boxTo(event))),
  onpointerup(event) {
    const box = dragged && boxTo(event);
    dragged = null;
    if (box?.[2] > 2 && box[3] > 2) edit("overlay_boxes", (text) => [text, box.join(" ")].filter(Boolean).join("; "));
    else drawBoxes();
  },
});

// Starting

/** Take in what other tabs have saved. */
async function refresh() {
  const fresh = new Map((await call("session")).scans.map((one) => [one.key, one]));
  for (const one of scans) Object.assign(one, fresh.get(one.key));
  describe();
}

async function watchDuplicates() {
  const { sets } = await call("duplicates").catch(() => ({}));
  byId("search").textContent = sets ? `Sets of near-duplicates: ${sets.length}.` : "Looking for near-duplicates…";
  if (!sets) return setTimeout(watchDuplicates, 2000);
  duplicates = sets;
  describe();
}

function bindKeys() {
  const findings = task.kind === "findings";
  const options = task.options.map(([key, name], at) => [key, name, () => choose(at)]);
  if (findings) options.push(["Enter", "Save these findings", confirm]);
  const actions = [["s", "Skip", skip], ["x", "Unusable", unusable], ["z", "Undo", undo]];
  const button = ([key, name, act]) =>
    make("button", { type: "button", onclick: (event) => (event.detail && event.currentTarget.blur(), act()) },
      make("kbd", key.length > 1 ? key : key.toUpperCase()), name);
  fill(byId("options"), options.map(button));
  fill(byId("actions"), actions.map(button));
  const keys = new Map([...options, ...actions].map(([key, , act]) => [key.toLowerCase(), act]));
  keys.set(" ", () => play(!timer)).set("f", () => pick(false)).set("g", () => pick(true));
  keys.set("arrowleft", () => step(place - 1)).set("arrowright", () => step(place + 1));
  keys.set("arrowup", () => move(-1)).set("arrowdown", () => move(1)).set("m", magnify);
  document.onkeydown = (event) => {
    const { target, key } = event;
    if (target.closest("#details")) return void (key === "Enter" && target.blur());
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("button") && ["Enter", " "].includes(key)) return;
    // Keys also match by position, since the digits of a French keyboard need Shift.
    const act = keys.get(key.toLowerCase()) ?? keys.get(event.code.match(/^Digit(\d)/)?.[1]);
    if (act) event.preventDefault();
    if (act && (!event.repeat || key.startsWith("Arrow"))) act();
  };
  for (const name of DETAILS) {
    byId(name).onchange = ({ target: { value } }) => edit(name, () => value.trim());
  }
  byId("play").onclick = () => play(!timer);
  byId("slider").oninput = ({ target }) => step(+target.value);
  window.onfocus = () => inTurn(refresh, false);
}

async function start() {
  try {
    ({ task, scans } = await call("session"));
  } catch (error) {
    byId("locked").hidden = error.status !== 401;
    if (error.status === 401 && !hasToken()) return;
    throw error.status === 401 ? new Error("That token is wrong.") : error;
  }
  tell(byId("problem"), "");
  byId("locked").hidden = true;
  byId("role").textContent = task.blind ? `Second rater: ${task.rater}` : task.agreement.join(" ");
  if (!scans.length) throw new Error("There is no disagreement to settle.");
  byId("details").hidden = task.blind;
  byId("work").hidden = false;
  bindKeys();
  await show(upcoming()[0] ?? scans[0]);
  watchDuplicates();
}

byId("token").onchange = ({ target }) => {
  useToken(target.value);
  inTurn(start);
};
inTurn(start);
