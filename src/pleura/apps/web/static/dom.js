// Building elements. Strings only ever become text, so a name cannot turn into markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

/** `make("p.quiet", {id: "x"}, "text")`. Children that are false or empty are left out. */
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const list = (kind, lines) =>
  lines.length > 0 && make(kind, lines.map((line) => make("li", line)));

export function tell(element, words) {
  element.textContent = words;
  element.hidden = !words;
}
