// What works, what does not, and why.

import { byId, h, show } from "./dom.js";
import { capitalised, clock, stateName } from "./words.js";

const HEADLINES = { ok: "Everything is working", degraded: "Degraded", down: "Cannot take messages" };
const TONES = { ok: "good", standby: "calm", starting: "warn", degraded: "warn", down: "bad" };
const STATES = ["queued", "in_flight", "delivering", "parked"];

let heardAt = null;

export function showHealth(health) {
  heardAt = Date.now() / 1000;
  const { store, turns } = health;
  const replicas = health.peers ? `${health.peers + 1} replicas` : "One replica";
  const notes = [...health.problems.map(problem), ...store.findings.map(capitalised)];
  showVerdict(health.status, HEADLINES[health.status], replicas, notes);
  const named = (kind, parts) => Object.entries(parts).map((each) => part(kind, ...each));
  show(
    byId("parts"),
    part("store", store.kind, store),
    named("adapter", health.adapters),
    named("agent", health.agents),
  );
  const count = (state) =>
    h("div", {}, h("dt", {}, stateName(state)), h("dd", {}, turns[state]?.toLocaleString() ?? "–"));
  show(byId("counts"), STATES.map(count));
}

export function showSilence() {
  const notes = ["Stored messages are safe. This page keeps trying, and comes back by itself."];
  showVerdict("silent", "The gateway is down", heardAt && `Last heard at ${clock(heardAt)}`, notes);
}

function showVerdict(status, headline, aside, notes) {
  document.body.dataset.status = status;
  document.title = status === "ok" ? "Turnkeeper" : `${headline} · Turnkeeper`;
  show(
    byId("verdict"),
    h(
      "header",
      {},
      h("h2", {}, h("span", { class: `dot ${TONES[status] ?? "bad"}` }), headline),
      h("span", { class: "quiet" }, aside),
    ),
    notes.length > 0 && h("ul", { class: "causes" }, notes.map((note) => h("li", {}, note))),
  );
}

function problem({ subject, cause, fix }) {
  return [capitalised(`${subject}: ${cause}`), fix && h("p", { class: "quiet" }, capitalised(fix))];
}

function part(kind, name, { status }) {
  return h(
    "li",
    { "data-key": `${kind} ${name}` },
    h("span", { class: `dot ${TONES[status]}` }),
    h("span", { class: "quiet" }, `${kind} `),
    name,
    h("span", { class: status === "ok" ? "unseen" : TONES[status] }, ` ${status}`),
  );
}
