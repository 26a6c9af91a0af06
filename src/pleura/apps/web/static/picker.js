// Choosing files: a list, or one for each zone of the chest.

import { byId, fill, make } from "./dom.js";
import { ZONES, count } from "./words.js";

const LISTED = 8;

export class Picker {
  /** Each is `{zone, file, answered}`. The last says that it went into a result. */
  chosen = [];
  #changes = 0;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.#takePicks(byId("files"));
    this.#takePicks(byId("folder"));
    this.#takeDrops(byId("drop"));
    byId("chest").append(...Object.keys(ZONES).map((zone) => this.#zoneButton(zone)));
    byId("modes").addEventListener("change", () => this.clear());
    // A drop that misses would make the browser leave the page for the file.
    for (const kind of ["dragover", "drop"]) addEventListener(kind, (e) => e.preventDefault());
  }

  suit(modality) {
    byId("modes").hidden = modality !== "ultrasound";
    byId("folder-button").hidden = modality !== "ct";
    if (modality !== "ultrasound" && this.#byZone) {
      byId("inputs").elements.mode.value = "files";
      this.clear();
    }
  }

  clear() {
    this.#set([]);
  }

  /** From now on, new files replace the list, so that the next patient is not pooled with this. */
  markAnswered() {
    for (const one of this.chosen) one.answered = true;
    this.#draw();
  }

  keepAnswered() {
    this.#set(this.chosen.map((one) => ({ ...one, answered: false })));
  }

  dropAnswered() {
    this.#set(this.chosen.filter((one) => !one.answered));
  }

  get anyAnswered() {
    return this.chosen.some((one) => one.answered);
  }

  get #byZone() {
    return byId("inputs").elements.mode.value === "zones";
  }

  #add(files, zone) {
    if (!files.length) return;
    const kept = this.chosen.filter((old) =>
      zone ? old.zone !== zone : !old.answered && !files.some((file) => same(file, old.file)),
    );
    const all = [...kept, ...files.map((file) => ({ zone, file }))];
    const place = (one) => Object.keys(ZONES).indexOf(one.zone);
    this.#set(all.sort((one, other) => place(one) - place(other)));
  }

  #set(chosen) {
    this.chosen = chosen;
    this.#changes += 1;
    this.#draw();
    this.#onChange();
  }

  #draw() {
    byId("zones").hidden = !this.#byZone;
    byId("drop").hidden = this.#byZone;
    const adding = this.chosen.length ? "Add scans" : "Choose scans";
    byId("choose").textContent = this.anyAnswered ? "Choose other scans" : adding;
    for (const zone of Object.keys(ZONES)) {
      const filled = this.chosen.some((one) => one.zone === zone);
      byId(`zone-${zone}`).parentElement.classList.toggle("filled", filled);
    }
    const rest = this.chosen.slice(LISTED);
    fill(
      byId("chosen"),
      this.chosen.slice(0, LISTED).map((one) => this.#line(one.file.name, [one], one.zone)),
      rest.length > 0 && this.#line(count(rest.length, "more file"), rest),
    );
  }

  #line(name, items, zone) {
    const onclick = () => {
      this.#set(this.chosen.filter((one) => !items.includes(one)));
      byId(this.#byZone ? `zone-${items[0].zone}` : "files").focus();
    };
    const remove = make("button", { type: "button", ariaLabel: `Remove ${name}`, onclick }, "×");
    return make("li", zone && make("b", zone), make("bdi", name), remove);
  }

  #zoneButton(zone) {
    const ariaLabel = `${zone}, ${ZONES[zone]}`;
    const input = make("input.unseen", { id: `zone-${zone}`, type: "file", ariaLabel });
    const place = ZONES[zone].replace(/^\w+ /, "");
    const button = make(`label.zone.${zone}`, input, make("b", zone), make("small", place));
    this.#takePicks(input, zone);
    this.#takeDrops(button, zone);
    return button;
  }

  #takePicks(input, zone) {
    input.addEventListener("change", () => {
      this.#add([...input.files], zone);
      input.value = "";
    });
  }

  #takeDrops(target, zone) {
    target.addEventListener("dragover", () => target.classList.add("over"));
    target.addEventListener("dragleave", () => target.classList.remove("over"));
    target.addEventListener("drop", async ({ dataTransfer }) => {
      target.classList.remove("over");
      const before = this.#changes;
      const dropped = [...dataTransfer.items].map((item) => {
        const entry = item.webkitGetAsEntry();
        return entry?.isDirectory ? filesUnder(entry) : (item.getAsFile() ?? []);
      });
      const files = (await Promise.all(dropped)).flat();
      // Listing a folder takes time, in which the next patient may have begun.
      if (before === this.#changes) this.#add(files, zone);
    });
  }
}

const same = (one, other) =>
  ["name", "size", "lastModified", "webkitRelativePath"].every((key) => one[key] === other[key]);

async function filesUnder(entry) {
  if (entry.isFile) return [await new Promise((...settle) => entry.file(...settle))];
  const reader = entry.createReader();
  const files = [];
  // A reader gives a folder's entries a hundred at a time.
  for (;;) {
    const batch = await new Promise((...settle) => reader.readEntries(...settle));
    if (!batch.length) return files;
    files.push(...(await Promise.all(batch.map(filesUnder))).flat());
  }
}
