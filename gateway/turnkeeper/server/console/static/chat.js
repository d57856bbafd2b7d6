// The conversation with the agent, through the web adapter.

import { onAct } from "./aim.js";
import { call, onFailure, repeat } from "./api.js";
import { startComposer } from "./composer.js";
import { byId, copy, onPress, save, show } from "./dom.js";
import { storedLines, unsentLine, workingLine } from "./entries.js";
import { findMessages } from "./messages.js";
import * as outbox from "./outbox.js";
import { here } from "./place.js";
import { gateway, isStoreDown } from "./pulse.js";
import { sentence } from "./words.js";

const CHAT = "console";
const USER = "operator";
const PAUSE = 400;
const READING_DEADLINE = 20_000;
const NEAR_THE_END = 48;

export function startChat() {
  let adapter = null;
  /** Null until it has been read. */
  let transcript = null;
  /** The Markdown of its answers, by digest. */
  let markups = new Map();
  /** Its oldest open message, if it has one. */
  let open;
  const pane = startFollowing();
  const composer = startComposer({ say, limits: () => transcript?.limits });
  const path = () => `adapters/${adapter}`;

  const hurry = repeat(PAUSE, async () => {
    if (!adapter) return;
    const stored = await outbox.flush(path()).catch(onFailure(() => []));
    if (here().view === "chat") await read();
    stored.forEach(outbox.remove);
    draw();
  });

  async function read() {
    const since = transcript?.is_partial ? "" : (transcript?.version ?? "");
    const query = { adapter, chat: CHAT, since, known: [...markups.keys()] };
    const news = await call("console/chats", { query, deadline: READING_DEADLINE });
    const stillOpen = async (q) => (await findMessages({ q, outcome: "open" })).items;
    const wasOpen = Boolean(open);
    // By its key while it lasts, since a search reads the whole chat.
    if (wasOpen) [open] = await stillOpen(open.key);
    if (!open && (news || wasOpen)) {
      open = (await stillOpen(`chat:${CHAT}`)).findLast((each) => each.adapter === adapter && each.can_stop);
    }
    if (!news) return;
    const given = news.entries.map(({ digest, markup }) => [digest, markup ?? markups.get(digest)]);
    [transcript, markups] = [news, new Map(given.filter(([, markup]) => markup))];
    if (news.is_partial) hurry();
  }

  function draw() {
    const entries = transcript?.entries ?? [];
    const unsent = outbox.waiting().filter(({ id }) => !entries.some((entry) => entry.id === id));
    const [trouble, until] = obstacle();
    const isWorking = Boolean(open) && !trouble;
    const isSilent = isWorking && !entries.some((entry) => entry.kind === "preview");
    const pressed = unsent.filter((each) => each.is_press && !each.problem).map((each) => each.text);
    show(
      byId("transcript"),
      storedLines(entries, { markups, pressed, isOpen: Boolean(open) }),
      unsent.map((message) => unsentLine(message, until)),
      isSilent && workingLine(open),
    );
    show(byId("chat-trouble"), trouble && `${trouble} What you write is kept, and sent ${until}.`);
    byId("welcome").hidden = !transcript || entries.length + unsent.length > 0;
    if (!isWorking && document.activeElement === byId("stop-answer")) byId("draft").focus();
    byId("stop-answer").hidden = !isWorking;
    byId("stop-answer").dataset.message = open?.key ?? "";
    const isEcho = gateway.setup?.echoing.includes(gateway.setup.agents[adapter]?.[0]);
    byId("tip").hidden = !isEcho || Boolean(trouble || localStorage.getItem("tip-dismissed"));
    pane.follow();
  }

  function say(fields) {
    const sender = { language: navigator.language };
    const taken = outbox.add({ chat: CHAT, user: USER, sender, attachments: [], ...fields });
    if (!taken) composer.complain("This tab has no room to keep that until it is sent.");
    draw();
    pane.toTheEnd();
    hurry();
    return taken;
  }

  const entryOf = (id) => transcript.entries.find((entry) => entry.id === id);
  onAct("command", ({ command, label }) => say({ text: command, label, is_press: true }));
  onPress("copy-answer", (digest) => copy(markups.get(digest).source));
  onPress("download", (id) =>
    call(path(), { query: { chat: CHAT, file: id } }).then(
      (file) => save(file, entryOf(id).files[0]),
      onFailure((failure) => composer.complain(sentence(failure.message))),
    ),
  );
  onPress("take-back", (id) => {
    const message = outbox.waiting().find((each) => each.id === id);
    outbox.remove(id);
    if (!message.is_press) composer.takeBack(message);
    draw();
  });
  byId("hide-tip").addEventListener("click", () => {
    localStorage.setItem("tip-dismissed", "yes");
    byId("draft").focus();
    draw();
  });
  addEventListener("hashchange", hurry);
  addEventListener("pulse", () => {
    const before = adapter;
    adapter = gateway.setup?.adapters[0] ?? null;
    const isOff = Boolean(gateway.setup) && !adapter;
    byId("conversation").hidden = isOff;
    byId("no-chat").hidden = !isOff;
    draw();
    if (adapter === before) return;
    hurry();
    // Not on a phone, whose keyboard would cover the chat.
    if (document.activeElement === document.body && matchMedia("(hover)").matches) byId("draft").focus();
  });
}

/** What keeps a message from being sent, and until when. */
function obstacle() {
  if (gateway.silence && !navigator.onLine) return ["This browser is offline.", "when it is back online"];
  if (gateway.silence) return ["The gateway is down.", "when the gateway is back"];
  if (!isStoreDown()) return [];
  return [`The store is down: ${gateway.health.store.cause.replace(/\.$/, "")}.`, "when the store is back"];
}

/** The pane stays at its end, whatever grows or shrinks, until its reader scrolls up. */
function startFollowing() {
  const pane = byId("pane");
  let isFollowing = true;
  let top = 0;

  function follow() {
    if (isFollowing) pane.scrollTop = pane.scrollHeight;
    top = pane.scrollTop;
    byId("latest").hidden = isFollowing;
  }

  function notice() {
    const isAtTheEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_THE_END;
    isFollowing = isAtTheEnd || (isFollowing && pane.scrollTop >= top);
    byId("latest").hidden = isFollowing;
  }

  function toTheEnd() {
    isFollowing = true;
    follow();
  }

  pane.addEventListener("scroll", notice);
  const sizes = new ResizeObserver(follow);
  [pane, byId("transcript")].forEach((element) => sizes.observe(element));
  byId("latest").addEventListener("click", () => {
    pane.focus();
    toTheEnd();
  });
  return { follow, toTheEnd };
}
