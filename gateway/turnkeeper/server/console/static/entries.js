// The lines of the chat.

import { h, update } from "./dom.js";
import { markup } from "./markup.js";
import { timelineOf } from "./messages.js";
import { moment } from "./words.js";

const SPEAKERS = { user: "You", answer: "Agent", preview: "Agent", notice: "Gateway" };

/** By key: a line, and what it was built from. Long answers are too dear to build at each look. */
let built = new Map();

/** `pressed` are the commands that wait to be sent, and `isOpen` says if the chat has a turn. */
export function storedLines(entries, { markups, pressed, isOpen }) {
  const before = built;
  built = new Map();
  for (const { markup: _, ...entry } of entries) {
    const commands = entry.kind === "notice" ? entry.buttons.map((button) => button.command) : [];
    const isOver = !isOpen && commands[0]?.startsWith("/approve");
    entry.is_spent ||= isOver || commands.some((command) => pressed.includes(command));
    const elements = markups.get(entry.digest)?.elements;
    const [key, from] = [`${entry.kind === "user"} ${entry.id}`, JSON.stringify([entry, !elements])];
    const old = before.get(key);
    const fresh = old?.from === from ? old.node : storedLine(entry, elements);
    built.set(key, { from, node: old ? update(old.node, fresh) : fresh });
  }
  return Array.from(built.values(), ({ node }) => node);
}

function storedLine(entry, elements) {
  const { id, kind, at, text, digest, files, buttons } = entry;
  if (kind === "user") {
    const timeline = h("a", { href: timelineOf(`id:${id}`) }, "Timeline");
    return line(id, kind, said(text), files.map(fileName), [`${moment(at)} · `, timeline]);
  }
  const file = (name) =>
    entry.has_file
      ? h("button", { "data-download": id }, `Download ${name}`)
      : fileName(`${name} (no longer kept)`);
  function button({ label, command }) {
    const what = { "data-act": "command", "data-command": command, "data-label": label };
    return h("button", { ...what, dir: "auto", "aria-disabled": entry.is_spent && "true" }, label);
  }
  const words = digest && h("div", { class: "markup", dir: "auto" }, elements?.map(markup) ?? "…");
  const body = [words, kind === "preview" ? progress(text.replace(/^\s*…/, "").trim()) : said(text)];
  const canCopy = kind === "answer" && elements;
  const copy = { class: "link", "data-copy-answer": digest, "aria-label": "Copy the answer" };
  return line(id, kind, body, [...files.map(file), ...buttons.map(button)], canCopy && h("button", copy, "Copy"));
}

/** `until` says when it can be sent, if that is not now. */
export function unsentLine({ id, text, label, attachments, problem }, until) {
  const edit = h("button", { class: "link", "data-take-back": id }, label ? "Discard" : "Edit");
  const waiting = until ? `Will be sent ${until}` : "Sending";
  const note = problem ? [h("span", { class: "bad" }, `Not sent: ${problem}. `), edit] : waiting;
  const files = attachments.map(({ name }) => fileName(name));
  const element = line(`unsent ${id}`, "user", said(label ?? text), files, note);
  element.classList.add("unsent");
  return element;
}

export function workingLine({ waiting }) {
  if (waiting?.on === "approval") return null;
  const isHeldUp = ["outage", "platform"].includes(waiting?.on);
  return line("working", "preview", progress(isHeldUp ? waiting.summary : "Working"), []);
}

const said = (text) => text && h("p", { class: "said", dir: "auto" }, text);

const progress = (text) => h("p", { class: "progress quiet" }, h("span", { class: "dot" }), text);

const fileName = (name) => h("span", { class: "file" }, name);

function line(id, kind, body, extras, note) {
  return h(
    "div",
    // A screen reader waits for a busy line, and so reads an answer once.
    { class: `entry ${kind}`, "data-key": id, "aria-busy": kind === "preview" && "true" },
    h("span", { class: "unseen" }, `${SPEAKERS[kind]}: `),
    body,
    extras.length > 0 && h("div", { class: "extras", "data-key": "extras" }, extras),
    note && h("small", { class: "quiet" }, note),
  );
}
