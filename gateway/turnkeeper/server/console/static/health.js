// What works and what does not: since when, why, whom it affects, and the fix.

import { byId, facts, h, show } from "./dom.js";
import { address } from "./place.js";
import { count, gateway, isStoreDown, OPEN, UNANSWERED } from "./pulse.js";
import { retryButton } from "./retrying.js";
import { age, capitalised, counted, moment, number, sentence, stateName, total, withCode } from "./words.js";

const TONES = { ok: "good", standby: "calm", starting: "warn", degraded: "warn", down: "bad" };
/** A problem is noticed a little after the first turn that it strikes. */
const NOTICED_WITHIN = 5;

/** `brief` fits the top of the page, and `headline` is the whole statement. */
export function verdict() {
  const { health, silence } = gateway;
  const said = (status, tone, brief, headline = brief) => ({ status, tone, brief, headline });
  if (silence && !navigator.onLine) return said("silent", "warn", "Offline", "This browser is offline");
  if (silence) return said("silent", "bad", "Gateway is down", "The gateway is down");
  const { status, problems } = health;
  if (status === "down") return said(status, "bad", "Store is down", "The store is down");
  if (status !== "ok") {
    const headline = problems.length === 1 ? title(problems[0]) : `${problems.length} problems`;
    const down = problems.find((problem) => partOf(problem)?.status === "down");
    const brief = down ? `${capitalised(down.kind)} is down` : "Degraded";
    return said(status, down ? "bad" : "warn", brief, headline);
  }
  const unanswered = count(UNANSWERED);
  const but = `Working now, but ${counted(unanswered, "message")} went unanswered`;
  return said(status, "good", "Working", unanswered ? but : "Everything is working");
}

/** The agents or the adapters, by name. No other kind of problem has any. */
const partsOfKind = (kind) => gateway.health[`${kind}s`] ?? {};

const partOf = ({ kind, subject }) => partsOfKind(kind)[nameIn(subject)];

function title(problem) {
  const [{ kind, subject }, part] = [problem, partOf(problem)];
  if (kind === "store" && isStoreDown()) return "The store is down";
  if (["store", "config"].includes(subject)) return `The ${subject} has a problem`;
  if (kind === "draining") return "The gateway is shutting down";
  if (!part) return capitalised(subject);
  const state = { down: "is down", starting: "is starting" }[part.status] ?? "has a problem";
  return `The ${kind} “${nameIn(subject)}” ${state}`;
}

const nameIn = (subject) => subject.slice(subject.indexOf(" ") + 1);

/** The problem of now that left a group of messages unanswered, if there is one. */
export function causeOf({ state, adapter, last_at: lastAt }) {
  return gateway.health.problems.find(({ kind, subject, since }) => {
    if (!since || lastAt < since - NOTICED_WITHIN) return false;
    if (state === "undeliverable") return kind === "adapter" && nameIn(subject) === adapter;
    return kind === "agent" && gateway.setup.agents[adapter]?.includes(nameIn(subject));
  });
}

/** `groups` are the unanswered messages, by cause. */
export function showHealth(groups) {
  const { health, silence, heardAt } = gateway;
  const { tone, headline } = verdict();
  const replicas = health?.peers > 0 && `${health.peers + 1} replicas`;
  const aside = silence ? heardAt && `Last heard at ${moment(heardAt)}` : replicas;
  const heading = h("h2", {}, h("span", { class: `dot ${tone}` }), headline);
  const notes = silence ? [silenceNote()] : health.store.findings.map(capitalised);
  show(
    byId("verdict"),
    h("header", {}, heading, aside && h("span", { class: "quiet" }, aside)),
    !silence && health.problems.map((each) => outage(each, groups, headline)),
    notes.map((note) => h("p", { class: "finding calm" }, withCode(note))),
  );
  if (!health) return;
  const named = (kind, parts) => Object.entries(parts).map((each) => part(kind, ...each));
  show(
    byId("parts"),
    part("store", health.store.kind, health.store),
    named("adapter", health.adapters),
    named("agent", health.agents),
  );
  show(byId("counts"), [...OPEN, ...UNANSWERED].map(tile));
}

const silenceNote = () =>
  navigator.onLine
    ? "It does not answer this page, which keeps trying. Stored messages are safe."
    : "The gateway may well be working. This page comes back with the network.";

function outage(problem, groups, headline) {
  const { subject, cause, fix, since } = problem;
  const struck = groups.filter((group) => causeOf(group) === problem);
  const known = {
    Since: since && `${moment(since)}, ${age(since)} ago`,
    Cause: withCode(sentence(cause)),
    Effect: effect(problem, struck),
    Fix: fix && withCode(capitalised(fix)),
  };
  return h(
    "article",
    { class: "outage", "data-key": subject, "aria-label": title(problem) },
    title(problem) !== headline && h("h3", {}, title(problem)),
    facts(known),
    struck.length > 0 && retryButton(struck, `Retry ${counted(total(struck, "count"), "message")}`),
  );
}

function effect({ kind }, struck) {
  if (kind === "store" && isStoreDown()) return "No message is taken or answered until it is back.";
  const waiting = count({ agent: ["queued", "in_flight"], adapter: ["delivering"] }[kind] ?? []);
  const isShared = Object.keys(partsOfKind(kind)).length > 1;
  // A chat can be in several groups.
  const chats = counted(Math.max(...struck.map((group) => group.chats)), "chat");
  const where = struck.length > 1 ? `at least ${chats}` : chats;
  const scope = isShared ? `, over all ${kind}s` : "";
  const effects = [
    struck.length > 0 && `${counted(total(struck, "count"), "message")} in ${where} went unanswered.`,
    waiting > 0 && `${counted(waiting, "message")} ${waiting > 1 ? "are" : "is"} waiting${scope}.`,
  ];
  return effects.filter(Boolean).join(" ");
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

function tile(state) {
  const value = gateway.health.turns[state];
  const tone = !value ? "calm" : UNANSWERED.includes(state) && "bad";
  return h(
    "li",
    {},
    h(
      "a",
      { href: address({ view: "messages", state }) },
      h("span", { class: "quiet" }, `${stateName(state)} `),
      h("strong", { class: tone }, value === null ? "–" : number(value)),
    ),
  );
}
