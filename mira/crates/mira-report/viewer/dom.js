// Element construction. User-supplied text only ever becomes a text node, never markup.

// eslint-disable-next-line no-control-regex
const CONTROL_CHARACTERS = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export const getElement = (id) => document.getElementById(id);

/**
 * Creates an HTML element from `tag.class.class`, as in hyperscript. `content` contains attribute objects and
 * children, which may be nested in arrays. Falsy children other than 0 are skipped.
 */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return appendContent(document.createElement(tag), classes, content);
}

/** Like `h`, for SVG elements. */
export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return appendContent(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

/** Replaces the children of `element`. If one of its controls has the focus, the control at that index gets it. */
export function replaceContent(element, ...content) {
  const listControls = () => [...element.querySelectorAll("a, button")];
  const focusedIndex = element.contains(document.activeElement) ? listControls().indexOf(document.activeElement) : -1;
  element.replaceChildren();
  appendContent(element, [], content);
  if (focusedIndex >= 0) listControls()[focusedIndex]?.focus({ preventScroll: true });
  return element;
}

function appendContent(element, classes, content) {
  element.classList.add(...classes.filter(Boolean));
  for (const item of content.flat(Infinity)) {
    if (item instanceof Node) element.append(item);
    else if (item && typeof item === "object") setAttributes(element, item);
    else if (item || item === 0) element.append(escapeControlCharacters(String(item)));
  }
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
}

/** Uses the same escapes as the terminal reports. */
function escapeControlCharacters(text) {
  return text.replace(CONTROL_CHARACTERS, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}
