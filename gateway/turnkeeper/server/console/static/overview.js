// The overview: health, what went unanswered and why, activity, and the turns that are open.

import { call, repeat } from "./api.js";
import { charts } from "./charts.js";
import { byId, h, show } from "./dom.js";
import { causeOf, showHealth } from "./health.js";
import { badge, findMessages, messageRow, rows } from "./messages.js";
import { address, here } from "./place.js";
import { count, gateway, isStoreDown, OPEN, UNANSWERED } from "./pulse.js";
import { retryButton } from "./retrying.js";
import { capitalised, counted, moment, number, withCode } from "./words.js";

const PAUSE = 1000;
const MOST_ROWS = 8;
const GROUPING_DEADLINE = 60_000;

export function startOverview() {
  let unanswered = { groups: [] };
  let groupedFor = null;
  const isWanted = () => here().view === "overview" && gateway.health && !gateway.silence;

  function draw() {
    if (here().view !== "overview" || !(gateway.health || gateway.silence)) return;
    showHealth(unanswered.groups);
    showUnanswered(unanswered);
  }

  // Grouping reads many records, so it waits for the counts to change.
  const regroup = repeat(PAUSE, async () => {
    const counts = String(UNANSWERED.map((state) => count([state])));
    if (!isWanted() || counts === groupedFor) return;
    const options = { deadline: GROUPING_DEADLINE };
    unanswered = count(UNANSWERED) ? await call("v1/unanswered", options) : { groups: [] };
    groupedFor = counts;
    draw();
  });
  const refresh = repeat(PAUSE, async () => {
    if (!isWanted()) return;
    show(byId("charts"), charts(await call("v1/activity")));
    const states = OPEN.filter((state) => count([state]));
    const pages = await Promise.all(states.map((state) => findMessages({ state, limit: MOST_ROWS })));
    showLive(pages.flatMap((page) => page.items));
  });

  const hurry = () => [draw, regroup, refresh].forEach((step) => step());
  addEventListener("pulse", hurry, { once: true });
  addEventListener("pulse", draw);
  addEventListener("hashchange", hurry);
  addEventListener("acted", refresh);
}

/** Those that no problem of now accounts for. */
function showUnanswered({ groups, is_partial: isPartial }) {
  const rest = groups.filter((group) => !causeOf(group));
  const more = rest.length - MOST_ROWS;
  const notes = [
    more > 0 && `${counted(more, "rarer cause")} ${more > 1 ? "are" : "is"} under Messages.`,
    isPartial && "There are too many to group them all.",
  ].filter(Boolean);
  show(
    byId("unanswered"),
    h(
      "header",
      {},
      h("h2", { id: "unanswered-title" }, "Unanswered, by cause"),
      groups.length > 1 && h("button", { "data-retry-all": "" }, "Retry all…"),
    ),
    h("ul", { class: "rows" }, rest.slice(0, MOST_ROWS).map(causeRow)),
    notes.length > 0 && h("footer", { class: "quiet" }, notes.join(" ")),
  );
  if (rest.length === 0 && byId("unanswered").contains(document.activeElement)) byId("health").focus();
  byId("unanswered").hidden = rest.length === 0;
}

function causeRow(group) {
  const { state, reason, adapter, chats, first_at: first, last_at: last } = group;
  const period = [...new Set([moment(first), moment(last)])].join(" to ");
  const facts = `${counted(group.count, "message")} in ${counted(chats, "chat")} · ${adapter} · ${period}`;
  return h(
    "li",
    { "data-key": `${state} ${adapter} ${reason}` },
    badge(state),
    h(
      "div",
      { class: "about" },
      h("a", { href: address({ view: "messages", state }), title: reason }, withCode(capitalised(reason || state))),
      h("span", { class: "quiet" }, facts),
    ),
    h("div", { class: "actions" }, retryButton([group], `Retry ${number(group.count)}`)),
  );
}

function showLive(listed) {
  // A turn that moves on between two requests is in both lists.
  const live = [...new Map(listed.map((message) => [message.key, message])).values()];
  live.sort((one, other) => one.received_at - other.received_at);
  const all = h("a", { href: address({ view: "messages", state: live[0]?.state }) }, "See all");
  const isPartial = live.length >= MOST_ROWS && count(OPEN) > MOST_ROWS;
  const none = isStoreDown() ? "Unknown while the store is down." : "Nothing is running or waiting.";
  show(
    byId("live"),
    h(
      "header",
      {},
      h("h2", { id: "live-title" }, "Open turns"),
      isPartial && h("span", { class: "quiet" }, `The oldest ${MOST_ROWS} of ${number(count(OPEN))} · `, all),
    ),
    rows(live.slice(0, MOST_ROWS).map(messageRow), none),
  );
}
