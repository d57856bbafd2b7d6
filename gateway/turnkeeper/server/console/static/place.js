// Where the page is. All of it stands in the address after "#", so any view can be shared.

import { onFailure, repeat } from "./api.js";
import { byId, show } from "./dom.js";
import { sentence } from "./words.js";

/** Such as `{view: "messages", q: "user:7"}`. */
export function here() {
  const [, view, query] = location.hash.match(/^#?([a-z]*)\??(.*)/);
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

export function address({ view, ...fields }) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return `#${view}${query.size ? "?" : ""}${query}`;
}

export const go = (place) => location.assign(address(place));

/** Like `go`, for a place that Back should skip. */
export const redirect = (place) => location.replace(address(place));

/** If the focus has lost its element, give it to the link of the view on show. */
export function focusView() {
  const focused = document.activeElement;
  if (focused !== document.body && focused.checkVisibility()) return;
  byId("views").querySelector("[aria-current]")?.focus();
}

/** Without the timeline that may be open over it. */
const beneath = () => address({ ...here(), message: null });

/**
 * Keep a view up to date while it is on show. `load(place)` gives what the element `target` is to
 * hold, or nothing to leave it as it is. A failure is told in the element "VIEW-problem".
 */
export function keepShowing(view, target, pause, load) {
  let shown = null;
  const hurry = repeat(pause, async () => {
    if (here().view !== view) return;
    const asked = beneath();
    const element = byId(target);
    element.ariaBusy = asked !== shown;
    let problem = null;
    const content = await load(here()).catch(
      onFailure((failure) => void (problem = sentence(failure.message))),
    );
    if (asked !== beneath()) return;
    show(byId(`${view}-problem`), problem);
    if (asked !== shown) {
      if (element.contains(document.activeElement)) element.focus();
      byId(view).scrollTop = 0;
    }
    if (content || asked !== shown) show(element, ...(content ?? []));
    element.ariaBusy = false;
    shown = asked;
  });
  for (const event of ["hashchange", "acted"]) addEventListener(event, hurry);
}
