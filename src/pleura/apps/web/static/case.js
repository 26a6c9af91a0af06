// One patient's case: the scans and values in the form, and which of them have been sent.
//
// What was sent belongs to the patient it was sent for, whether or not an answer came. It never
// joins a new scan unless the user says that the patient is the same.

import { ZONES } from "./words.js";

export class Case {
  /** Each is `{file, path, zone, sent}`. */
  scans = [];
  /** Sent scans that new ones have displaced. "Same patient" brings them back. */
  earlier = [];
  /** By a field's name, `{text, sent}`. They outlast a change of model. */
  values = new Map();
  /** It counts the patients, so that slow work can tell that its own has gone. */
  number = 0;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** A zone's file replaces that zone's. With `displace`, new files replace all that were sent. */
  add(picked, { zone, displace }) {
    const replaced = (old) => (zone ? old.zone === zone : picked.some((one) => same(one, old)));
    const [gone, kept] = split(this.scans.filter((old) => !replaced(old)), (old) => displace && old.sent);
    this.earlier = [...this.earlier.filter((old) => !replaced(old)), ...gone];
    this.#setScans([...kept, ...picked.map((one) => ({ ...one, zone, sent: false }))]);
  }

  remove(scans) {
    this.#setScans(this.scans.filter((one) => !scans.includes(one)));
  }

  place(scan, zone) {
    scan.zone = zone;
    this.#setScans(this.scans);
  }

  text(name) {
    return this.values.get(name)?.text ?? "";
  }

  type(name, text) {
    this.values.set(name, { text, sent: false });
    this.#onChange();
  }

  /** New scans lie beside sent scans, or beside sent values of the fields in `names`. */
  mayMix(names) {
    const old = (name) => this.text(name) && this.values.get(name).sent;
    return this.#hasNew && (this.scans.some((one) => one.sent) || names.some(old));
  }

  /** Whether the user could still say that the new scans are of the same patient. */
  isOpen(names) {
    return this.earlier.length > 0 || this.mayMix(names);
  }

  samePatient() {
    this.scans = [...this.earlier, ...this.scans];
    this.#mark(false);
    this.#setScans(this.scans);
  }

  otherPatient() {
    this.#forgetSent();
    this.#setScans(this.scans);
  }

  /** New scans that were not said to be of the same patient are taken to be of another. */
  send() {
    if (this.#hasNew) this.#forgetSent();
    this.#mark(true);
  }

  clear() {
    this.number += 1;
    this.values.clear();
    this.earlier = [];
    this.#setScans([]);
  }

  get #hasNew() {
    return this.scans.some((one) => !one.sent);
  }

  #forgetSent() {
    this.earlier = [];
    this.scans = this.scans.filter((one) => !one.sent);
    for (const [name, { sent }] of this.values) if (sent) this.values.delete(name);
  }

  #mark(sent) {
    this.number += 1;
    this.earlier = [];
    for (const one of [...this.scans, ...this.values.values()]) one.sent = sent;
  }

  #setScans(scans) {
    const place = (one) => Object.keys(ZONES).indexOf(one.zone);
    this.scans = scans.sort((one, other) => place(one) - place(other));
    this.#onChange();
  }
}

const split = (items, test) => [items.filter(test), items.filter((item) => !test(item))];

const same = (one, other) =>
  one.path === other.path && ["size", "lastModified"].every((key) => one.file[key] === other.file[key]);
