// Buttons that change something. One that has just moved under the pointer does not act, since the
// click was meant for what stood there before.

import { toast } from "./dom.js";

const SETTLES_IN = 1200;
const MOVED = "That button had only just moved here, so nothing was done.";

let pointer = null;
let under = null;
let cameAt = -Infinity;

const identity = (button) => button && JSON.stringify(button.dataset);

function look(isAimed) {
  const element = pointer && document.elementFromPoint(...pointer);
  const found = identity(element?.closest("button[data-act]"));
  if (found !== under) cameAt = isAimed ? -Infinity : performance.now();
  under = found;
}

function follow({ clientX, clientY }) {
  look(false);
  pointer = [clientX, clientY];
  look(true);
}

addEventListener("pointermove", follow, true);
addEventListener("pointerdown", follow, true);
// The page's own scrolling comes with a change of its content, which is seen first.
addEventListener("scroll", () => look(true), true);
const everything = { subtree: true, childList: true, attributes: true, characterData: true };
new MutationObserver(() => look(false)).observe(document.body, everything);

/** Handle every button with data-act="NAME", present or future. The handler gets its dataset. */
export function onAct(name, handler) {
  document.addEventListener("click", (event) => {
    const button = event.target.closest(`button[data-act="${name}"]`);
    if (!button || button.hasAttribute("aria-disabled")) return;
    const isByPointer = event.detail > 0;
    if (isByPointer && performance.now() - cameAt < SETTLES_IN) return toast(MOVED);
    handler({ ...button.dataset });
  });
}
