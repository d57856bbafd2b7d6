// An answer's Markdown, from the tree of elements that the gateway has read it into.

import { copy, h, onPress } from "./dom.js";

export function markup(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...rest] = node;
  const children = rest.map(markup);
  if (tag === "a") {
    const { href } = attributes;
    return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  }
  if (tag === "pre") return codeBlock(attributes.language, children);
  if (tag === "table") return h("div", { class: "wide", tabindex: 0 }, h(tag, {}, children));
  return h(tag, attributes, children);
}

function codeBlock(language, code) {
  const button = h("button", { class: "plain", "data-copy-code": "", "aria-label": "Copy the code" }, "Copy");
  return h(
    "div",
    { class: "code" },
    h("div", { class: "quiet" }, h("span", {}, language), button),
    h("pre", { tabindex: 0, dir: "ltr" }, code),
  );
}

onPress("copy-code", (_, button) => copy(button.closest(".code").querySelector("pre").textContent));
