// The chats that the store knows, and one chat's transcript, to read or to download.

import { call, onFailure } from "./api.js";
import { h, onPress, save, toast } from "./dom.js";
import { ageOf, badge, EXCERPT, rows, senderOf, timelineOf } from "./messages.js";
import { paged, pager } from "./paging.js";
import { address, here, keepShowing } from "./place.js";
import { gateway } from "./pulse.js";
import { capitalised, fullDate, moment, number } from "./words.js";

const PAUSE = 3000;
const LARGEST_PAGE = 200;
const DEADLINE = 30_000;

export const transcriptOf = ({ adapter, chat }) => address({ view: "transcripts", adapter, chat });

export function startTranscripts() {
  keepShowing("transcripts", "chats", PAUSE, ({ adapter, chat }) =>
    chat ? transcript(adapter, chat) : chats(adapter),
  );
  onPress("save", (format) =>
    download(here(), format).catch(onFailure((failure) => toast(`Not downloaded: ${failure.message}.`))),
  );
}

async function chats(adapter) {
  const page = await call("v1/chats", { query: { ...(adapter && { adapter }), ...paged() } });
  const only = (name) => {
    const href = address({ view: "transcripts", adapter: name });
    return h("a", { href, "aria-current": name === adapter && "true" }, name ?? "All");
  };
  const adapters = [undefined, ...Object.keys(gateway.health?.adapters ?? {})];
  return [
    h("header", {}, h("h2", {}, "Chats"), h("nav", { class: "choices", "aria-label": "Adapter" }, adapters.map(only))),
    pager(page),
    rows(page.items.map(chatRow), "No chat is stored."),
  ];
}

function chatRow(summary) {
  const { adapter, chat, text, standing, last_at: lastAt } = summary;
  return h(
    "li",
    { "data-key": `${adapter} ${chat}` },
    badge(standing),
    h(
      "div",
      { class: "about" },
      h("a", { href: transcriptOf(summary) }, `Chat ${chat}`),
      h("bdi", { class: "quiet" }, text.slice(0, EXCERPT)),
    ),
    h("div", { class: "sender quiet" }, h("bdi", {}, senderOf(summary)), h("span", {}, adapter)),
    ageOf(lastAt),
  );
}

const read = (query) => call("v1/transcripts", { query, deadline: DEADLINE });

async function transcript(adapter, chat) {
  const page = await read({ adapter, chat, ...paged() });
  const button = (format) => h("button", { "data-save": format }, `Download ${format}`);
  const all = h("a", { href: "#transcripts" }, "All chats");
  return [
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, `Chat ${chat}`), h("p", { class: "quiet" }, all, ` · ${adapter}`)),
      page.items.length > 0 && h("div", { class: "actions" }, button("text"), button("JSON")),
    ),
    pager(page, ["Newer", "Older"]),
    page.items.length
      ? h("ol", { class: "lines" }, page.items.map(line))
      : h("p", { class: "empty" }, "Nothing is stored of this chat. It may have expired."),
  ];
}

const speaker = ({ role, author }) => author ?? capitalised(role);

const words = ({ text, attachments }) => [text, ...attachments.map((name) => `[${name}]`)].filter(Boolean).join("\n");

function line(item) {
  const { at, role, key, thread } = item;
  const label = `Timeline, ${moment(at)}`;
  const time = h("a", { href: timelineOf(key), title: fullDate(at), "aria-label": label }, moment(at));
  return h(
    "li",
    { class: role },
    h("div", {}, h("bdi", {}, speaker(item)), h("span", { class: "quiet" }, time, thread && ` · thread ${thread}`)),
    h("p", { class: "said", dir: "auto" }, words(item)),
  );
}

async function download({ adapter, chat }, format) {
  const items = [];
  for (let offset = 0; offset !== null; ) {
    const page = await read({ adapter, chat, offset, limit: LARGEST_PAGE });
    items.unshift(...page.items);
    offset = page.next_offset;
    toast(`Read ${number(items.length)} lines${offset === null ? "." : "…"}`);
  }
  // Indented, so that nobody's words can pass for another's line.
  function asText(item) {
    const heading = `${new Date(item.at * 1000).toISOString()} ${speaker(item)} (${item.role})`;
    return `${heading.replace(/\s+/g, " ")}\n${words(item).replace(/^/gm, "  ")}\n`;
  }
  const [content, suffix] =
    format === "JSON" ? [JSON.stringify(items, null, 2), "json"] : [items.map(asText).join("\n"), "txt"];
  save(new Blob([content]), `${adapter}-${chat}.${suffix}`);
}
