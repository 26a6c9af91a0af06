// Choosing files: a list, or one for each zone of the chest.

import { byId, fill, make } from "./dom.js";
import { ZONES, count } from "./words.js";

const LISTED = 8;

export class Picker {
  #case;
  #onProblem;
  #modality;

  constructor(patientCase, onProblem) {
    this.#case = patientCase;
    this.#onProblem = onProblem;
    this.#takePicks(byId("files"));
    this.#takePicks(byId("folder"));
    byId("chest").append(...Object.keys(ZONES).map((zone) => this.#zoneButton(zone)));
    // The whole page takes a drop, so that one beside the box is neither lost nor opened.
    addEventListener("dragover", (event) => this.#hover(event, true));
    addEventListener("dragleave", (event) => this.#hover(event, false));
    addEventListener("drop", (event) => this.#drop(event));
  }

  get byZone() {
    return this.#modality === "ultrasound" && byId("inputs").elements.mode.value === "zones";
  }

  draw(modality) {
    this.#modality = modality;
    const { scans } = this.#case;
    byId("modes").hidden = modality !== "ultrasound";
    byId("folder-button").hidden = modality === "ultrasound";
    byId("zones").hidden = !this.byZone;
    byId("drop").hidden = this.byZone;
    const adding = scans.length ? "Add scans" : "Choose scans";
    byId("choose").textContent = scans.some((one) => one.sent) ? "Choose other scans" : adding;
    for (const zone of Object.keys(ZONES)) {
      const filled = scans.some((one) => one.zone === zone);
      byId(`zone-${zone}`).parentElement.classList.toggle("filled", filled);
    }
    const rest = scans.slice(LISTED);
    fill(
      byId("chosen"),
      scans.slice(0, LISTED).map((one) => this.#line(one.path, [one], this.byZone && this.#zoneList(one))),
      rest.length > 0 && this.#line(count(rest.length, "more file"), rest),
    );
  }

  #add(picked, zone) {
    if (picked.length) this.#case.add(picked, { zone, displace: !this.byZone });
  }

  #line(name, scans, zoneList) {
    const onclick = () => {
      this.#case.remove(scans);
      byId(this.byZone ? `zone-${scans[0].zone ?? "R1"}` : "files").focus();
    };
    const remove = make("button", { type: "button", ariaLabel: `Remove ${name}`, onclick }, "×");
    return make("li", zoneList, make("bdi", name), remove);
  }

  #zoneList(scan) {
    const onchange = ({ target }) => {
      this.#case.place(scan, target.value || undefined);
      byId("chosen").querySelectorAll("select")[this.#case.scans.indexOf(scan)]?.focus();
    };
    const zones = Object.keys(ZONES).map((zone) => new Option(zone, zone, false, zone === scan.zone));
    return make("select", { ariaLabel: `Place of ${scan.path}`, onchange }, new Option("–", ""), zones);
  }

  #zoneButton(zone) {
    const ariaLabel = `${zone}, ${ZONES[zone]}`;
    const input = make("input.unseen", { id: `zone-${zone}`, type: "file", ariaLabel });
    const place = ZONES[zone].replace(/^\w+ /, "");
    this.#takePicks(input, zone);
    return make(`label.zone.${zone}`, { zone }, input, make("b", zone), make("small", place));
  }

  #takePicks(input, zone) {
    input.addEventListener("change", () => {
      this.#add([...input.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })), zone);
      input.value = "";
    });
  }

  #hover(event, over) {
    event.preventDefault();
    (event.target.closest?.(".zone") ?? byId("drop")).classList.toggle("over", over);
  }

  async #drop(event) {
    this.#hover(event, false);
    if (document.querySelector("main").hidden) return;
    const patient = this.#case.number;
    const dropped = [...event.dataTransfer.items].map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesUnder(entry) : file ? { file, path: file.name } : [];
    });
    const picked = await Promise.all(dropped).then((all) => all.flat(), () => []);
    // Listing a folder takes time, in which the case may have been sent or cleared.
    if (picked.length && patient === this.#case.number) {
      this.#add(picked, event.target.closest?.(".zone")?.zone);
    } else {
      this.#onProblem("Nothing was added. Drop the scans' files again, or choose them with the button.");
    }
  }
}

async function filesUnder(entry) {
  if (entry.isFile) {
    return [{ file: await new Promise((...settle) => entry.file(...settle)), path: entry.fullPath.slice(1) }];
  }
  const reader = entry.createReader();
  const files = [];
  // A reader gives a folder's entries a hundred at a time.
  for (;;) {
    const batch = await new Promise((...settle) => reader.readEntries(...settle));
    if (!batch.length) return files;
    files.push(...(await Promise.all(batch.map(filesUnder))).flat());
  }
}
