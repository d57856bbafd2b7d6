// Building elements, and bringing the page up to date without disturbing whoever reads it.

const TOAST_LASTS = 5000;

export const byId = (id) => document.getElementById(id);

/** An HTML element. Strings among the children become text, never markup. */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function nodes(children) {
  const present = children.flat(2).filter((child) => isPresent(child) && child !== "");
  return present.map((child) => (child instanceof Node ? child : new Text(child)));
}

/**
 * Make `parent` hold `children`. A node that is already there, by its data-key or else by its tag
 * and place, is kept and changed only where it differs, so focus and selection stay.
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  const refuges = parent.contains(focused) ? refugesOf(focused) : [];
  reconcile(parent, nodes(children));
  if (document.activeElement !== focused) refuges.find((it) => it?.isConnected)?.focus({ preventScroll: true });
}

/** Where the focus goes if its element does: to a row's link, where Enter changes nothing. */
function refugesOf(focused) {
  const row = focused.closest("li[data-key]");
  const rows = [row, row?.nextElementSibling, row?.previousElementSibling];
  return [focused, ...rows.map((it) => it?.querySelector("a")), focused.parentElement?.closest("[tabindex]")];
}

function reconcile(parent, children) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identity);
  const wanted = children.map((fresh) => {
    const old = spare.get(identity(fresh))?.pop();
    return old ? update(old, fresh) : fresh;
  });
  [...spare.values()].flat().forEach((old) => old.remove());
  let occupant = parent.firstChild;
  for (const node of wanted) {
    if (node === occupant) occupant = node.nextSibling;
    else parent.insertBefore(node, occupant);
  }
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;

/** Make `old` equal to `fresh`, whose children it may take. */
export function update(old, fresh) {
  if (old === fresh || old.isEqualNode(fresh)) return old;
  if (old instanceof Text) {
    let same = 0;
    while (same < old.length && old.data[same] === fresh.data[same]) same += 1;
    old.replaceData(same, old.length, fresh.data.slice(same));
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  reconcile(old, [...fresh.childNodes]);
  return old;
}

/** Handle every button with data-NAME, present or future. The handler gets that value, and it. */
export function onPress(name, handler) {
  document.addEventListener("click", (event) => {
    const button = event.target.closest(`button[data-${name}]`);
    if (button) handler(button.getAttribute(`data-${name}`), button);
  });
}

export function onSubmit(id, handler) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

/** A list of those `values` that are given, each under its name. */
export function facts(values) {
  const fact = ([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value));
  return h("dl", {}, Object.entries(values).filter(([, value]) => value).map(fact));
}

let toastTimer = null;

/** Say briefly how something went. */
export function toast(text) {
  const element = byId("toast");
  // Shown anew, so that it stands over a dialog that has opened since.
  [false, true].forEach((isShown) => element.togglePopover(isShown));
  show(element, text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), TOAST_LASTS);
}

/** The older way, since a page that is served without TLS has no `navigator.clipboard`. */
export function copy(text) {
  function fill(event) {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }
  document.addEventListener("copy", fill);
  toast(document.execCommand("copy") ? "Copied." : "The browser did not allow copying.");
  document.removeEventListener("copy", fill);
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
