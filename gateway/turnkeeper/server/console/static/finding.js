// The view of messages: all that are in one state, or what a search found.

import { byId, h, show } from "./dom.js";
import { findMessages, messageRow, rows } from "./messages.js";
import { lastPage, paged, pager } from "./paging.js";
import { address, here, keepShowing, redirect } from "./place.js";
import { count, gateway, OPEN, UNANSWERED } from "./pulse.js";
import { number, stateName } from "./words.js";

const PAUSE = 1000;
const OUTCOMES = ["unanswered", "open", "answered", ...UNANSWERED, "stopped", "refused"];
const MEANINGS = {
  failed: "The agent gave no answer.",
  parked: "They were set aside, and wait for a retry.",
  undeliverable: "They have an answer, which the platform did not take.",
  queued: "They wait for their turn.",
  in_flight: "The agent is working on them.",
  delivering: "Their answers are being sent.",
};

export function startFinding() {
  for (const event of ["pulse", "hashchange"]) addEventListener(event, showFilters);
  keepShowing("messages", "found", PAUSE, ({ q, outcome, state }) =>
    q ? searched(q, outcome) : listed(state),
  );
}

function showFilters() {
  const { view, q, outcome, state } = here();
  if (view !== "messages") return;
  if (!q && !state && gateway.health) {
    const states = [...UNANSWERED, ...OPEN];
    return redirect({ ...here(), state: states.find((each) => count([each])) ?? states[0] });
  }
  const link = (place, isCurrent, ...label) =>
    h("a", { href: address({ view, ...place }), "aria-current": isCurrent && "true" }, label);
  const ofOutcome = (each) => link({ q, outcome: each }, each === outcome, stateName(each ?? "all"));
  function ofState(each) {
    const tally = h("span", { class: "calm" }, ` ${gateway.health?.turns[each]?.toLocaleString() ?? "–"}`);
    return link({ state: each }, each === state, stateName(each), tally);
  }
  const group = (name, links) =>
    h("div", { role: "group", "aria-label": name }, h("span", { class: "quiet" }, name), links);
  show(
    byId("filters"),
    q
      ? group("Outcome", [undefined, ...OUTCOMES].map(ofOutcome))
      : [group("Unanswered", UNANSWERED.map(ofState)), group("Open", OPEN.map(ofState))],
  );
}

async function listed(state) {
  if (!state) return null;
  const page = await findMessages({ state, ...paged() });
  if (!page.items.length && paged().offset >= Math.max(page.total, 1)) {
    return redirect({ ...here(), page: lastPage(page.total) });
  }
  const canRetry = UNANSWERED.includes(state) && page.total > 0;
  const name = stateName(state).toLowerCase();
  return [
    heading(
      page.total ? `${number(page.total)} ${name}` : stateName(state),
      page.total > 0 && `${MEANINGS[state]} Oldest first.`,
      canRetry && h("button", { "data-retry-all": state }, "Retry all…"),
    ),
    ...listing(page, "There are none."),
  ];
}

async function searched(q, outcome) {
  const page = await findMessages({ q, ...(outcome && { outcome }), ...paged() });
  const [, kind, id] = q.match(/^(?:(user|chat|id):)?(.*)/s);
  const named = `${kind ?? "id, chat or user"} “${id}”`;
  const only = (each) => h("a", { href: address({ view: "messages", q: `${each}:${id}`, outcome }) }, each);
  const narrower = [" Only this ", only("user"), ", ", only("chat"), " or ", only("id"), "."];
  const none = `No stored message${outcome ? ` that is ${outcome}` : ""} has the ${named}.`;
  return [
    heading(`Messages with the ${named}`, page.items.length > 0 && ["Newest first.", ...(kind ? [] : narrower)]),
    ...listing(page, outcome ? none : `${none} It may have expired.`),
  ];
}

const heading = (title, note, button) =>
  h("header", {}, h("div", {}, h("h2", {}, title), note && h("p", { class: "quiet" }, note)), button);

const listing = (page, none) => [pager(page), rows(page.items.map(messageRow), none)];
