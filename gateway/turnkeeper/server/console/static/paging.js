// The links between the pages of a long list.

import { h } from "./dom.js";
import { address, here } from "./place.js";
import { number } from "./words.js";

const PAGE = 50;

const pageNumber = () => Math.max(Number.parseInt(here().page) || 1, 1);

/** For the query of the page that the address names. */
export const paged = () => ({ limit: PAGE, offset: (pageNumber() - 1) * PAGE });

export const lastPage = (total) => Math.max(Math.ceil(total / PAGE), 1);

export function pager({ items, next_offset: next, total }, [back, on] = ["Previous", "Next"]) {
  const [page, { offset }] = [pageNumber(), paged()];
  if (page === 1 && next === null) return null;
  function link(label, to, leadsOn) {
    const href = address({ ...here(), message: null, page: leadsOn ? to : page });
    return h("a", { href, class: "button", "aria-disabled": !leadsOn && "true" }, label);
  }
  const range = `${number(offset + 1)}–${number(offset + items.length)}`;
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h("span", { class: "quiet" }, total ? `${range} of ${number(total)}` : `Page ${number(page)}`),
    total > 0 && link("First", 1, page > 1),
    link(back, page - 1, page > 1),
    link(on, page + 1, next !== null),
    total > 0 && link("Last", lastPage(total), next !== null),
  );
}
