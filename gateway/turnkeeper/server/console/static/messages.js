// A message in a list, and what can be done to it: Retry, Stop and Dismiss.

import { onAct } from "./aim.js";
import { call, onFailure } from "./api.js";
import { h, toast } from "./dom.js";
import { address, here } from "./place.js";
import { age, capitalised, fullDate, stateName, withCode } from "./words.js";

export const EXCERPT = 200;
const TONES = {
  in_flight: "active",
  delivering: "active",
  answered: "good",
  parked: "warn",
  refused: "warn",
  failed: "bad",
  undeliverable: "bad",
};
const ACTS = {
  retry: { path: "v1/retries", done: "Retry queued", undone: "Not retried" },
  stop: { path: "v1/stops", done: "Stopping", undone: "Not stopped" },
  dismiss: { path: "v1/stops", done: "Dismissed", undone: "Not dismissed" },
};

/** By key: the act, and when it was stored. A report that was asked for later takes over. */
const presses = new Map();

export async function findMessages(query) {
  const askedAt = performance.now();
  const page = await call("v1/messages", { query });
  return { ...page, items: page.items.map((message) => ({ ...message, askedAt })) };
}

export const toneOf = (state) => TONES[state] ?? "calm";

/** An edit or a deletion, which awaits no answer. */
export const isChange = ({ kind }) => kind === "edit" || kind === "deletion";

export function standingOf(message) {
  if (isChange(message)) return message.kind;
  return message.is_dismissed ? "dismissed" : (message.state ?? message.outcome ?? "open");
}

export const badge = (state) => h("span", { class: `badge ${toneOf(state)}` }, stateName(state));

export const timelineOf = (key) => address({ ...here(), message: key });

export function wordsOf({ kind, text, edited_text: edited, attachments, quoted }) {
  if (kind === "press") return text ? `Pressed “${text}”` : "Pressed a button";
  const quote = quoted.at(-1) && `${capitalised(quoted.at(-1).summary)} ${quoteWords(quoted.at(-1))}`;
  return edited || text || attachments.join(", ") || quote || "No text";
}

export function quoteWords({ author, by_bot: byBot, text, attachments }) {
  const name = byBot ? "the bot" : author;
  const files = attachments.length > 0 && `[${attachments.join(", ")}]`;
  return [name && `${name}:`, text && `“${text}”`, files].filter(Boolean).join(" ");
}

export const senderOf = ({ user, user_name: name }) => (name ? `${name} (${user})` : `User ${user}`);

export const ageOf = (at) => h("time", { class: "age quiet", title: fullDate(at) }, age(at));

/** `none` stands in for an empty list. */
export const rows = (items, none) =>
  items.length ? h("ul", { class: "rows" }, items) : h("p", { class: "empty" }, none);

export function messageRow(message) {
  const attempt = message.timeline.findLast((step) => step.event === "dispatched")?.attempt;
  const facts = [
    message.waiting?.summary.replace(/\.$/, "") ?? message.explanation,
    message.edited_text !== null && "edited",
    !message.outcome && attempt > 1 && `attempt ${attempt}`,
  ];
  const why = capitalised(facts.filter(Boolean).join(" · "));
  return h(
    "li",
    { "data-key": message.key },
    badge(standingOf(message)),
    h(
      "div",
      { class: "about" },
      h("a", { href: timelineOf(message.key), dir: "auto" }, wordsOf(message).slice(0, EXCERPT)),
      why && h("span", { class: "quiet", title: why }, withCode(why)),
    ),
    h(
      "div",
      { class: "sender quiet" },
      h("bdi", {}, senderOf(message)),
      h("span", {}, `${message.adapter} · chat ${message.chat}`),
    ),
    ageOf(message.received_at),
    actions(message),
  );
}

export function actions(message) {
  const { key, askedAt } = message;
  const press = presses.get(key);
  const spentOn = press?.storedAt > askedAt ? press.act : message.is_retry_queued && "retry";
  const offered = [
    (message.can_retry || spentOn === "retry") && "retry",
    message.can_stop && (message.outcome ? "dismiss" : "stop"),
  ];
  function button(act) {
    const label = act === spentOn ? ACTS[act].done : capitalised(act);
    const attributes = {
      class: act === "dismiss" && "plain",
      "data-act": act,
      "data-key": `${act} ${key}`,
      "data-message": key,
      "data-ended": message.ended_at,
      "aria-label": `${label}: ${wordsOf(message).slice(0, EXCERPT)}`,
      // Not `disabled`, which would drop the focus.
      "aria-disabled": act === spentOn && "true",
    };
    return h("button", attributes, label);
  }
  return h("div", { class: "actions", "data-key": "actions" }, offered.filter(Boolean).map(button));
}

async function submit({ act: name, message: key }) {
  if (presses.get(key)?.storedAt === Infinity) return;
  presses.set(key, { act: name, storedAt: Infinity });
  await call(ACTS[name].path, { body: { key } }).then(
    () => {
      presses.set(key, { act: name, storedAt: performance.now() });
      toast(`${ACTS[name].done}.`);
    },
    onFailure((failure) => {
      presses.delete(key);
      toast(`${ACTS[name].undone}: ${failure.message}.`);
    }),
  );
  dispatchEvent(new Event("acted"));
}

Object.keys(ACTS).forEach((name) => onAct(name, submit));
