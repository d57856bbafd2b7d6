// The field that a message is written in, with its files. The draft outlasts a reload.

import { byId, h, onPress, onSubmit, show } from "./dom.js";
import { keep, kept } from "./tab.js";
import { counted, number, size } from "./words.js";

/** What a request holds beside the text and the files. */
const ENVELOPE = 512;
/** Until the gateway has named its own. */
const USUAL_LIMITS = { text: 200_000, files: 20, file: 512 * 1024, body: 2 * 1024 ** 2 };

/** `say(fields)` returns whether it took the message. */
export function startComposer({ say, limits: named }) {
  const draft = byId("draft");
  const picker = byId("file");
  const limits = () => named() ?? USUAL_LIMITS;
  const complain = (problem) => show(byId("chat-problem"), problem);
  let attachments = [];

  function write(text) {
    draft.value = text;
    keep("draft", text);
  }

  function choose(files) {
    attachments = files;
    if (!keep("draft-files", files)) complain("This tab has no room to keep these files over a reload.");
    const chip = ({ name }, place) =>
      h("button", { type: "button", "data-detach": place, "aria-label": `Remove ${name}` }, `${name} ×`);
    show(byId("chosen"), files.map(chip));
  }

  async function attach(files) {
    const problems = [];
    for (const file of files) {
      const { name, type } = file;
      const most = limits().file;
      const data = file.size <= most && (await dataUrl(file));
      const more = [...attachments, { name, media_type: type, data }];
      const unread = data === null ? "It could not be read." : `A file may have up to ${size(most)}.`;
      const problem = data ? excess({ text: "", attachments: more }, limits()) : unread;
      if (problem) problems.push(`${name} was not attached. ${problem}`);
      else choose(more);
    }
    if (problems.length) complain(problems.join("\n"));
    draft.focus();
  }

  function take(files, event) {
    if (!files.length) return;
    event.preventDefault();
    complain();
    attach([...files]);
  }

  onSubmit("composer", () => {
    const fields = { text: draft.value, attachments };
    const problem = excess(fields, limits());
    complain(problem && `Not sent. ${problem}`);
    if (!problem && (fields.text.trim() || attachments.length) && say(fields)) {
      write("");
      choose([]);
    }
    draft.focus();
  });
  draft.addEventListener("input", () => keep("draft", draft.value));
  draft.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    draft.form.requestSubmit();
  });
  byId("attach").addEventListener("click", () => picker.click());
  picker.addEventListener("change", (event) => {
    take(picker.files, event);
    picker.value = "";
  });
  draft.addEventListener("paste", (event) => {
    // Text that is copied from a document often comes with a picture of itself.
    if (!event.clipboardData.types.includes("text/plain")) take(event.clipboardData.files, event);
  });
  byId("chat").addEventListener("dragover", (event) => event.preventDefault());
  byId("chat").addEventListener("drop", (event) => take(event.dataTransfer.files, event));
  onPress("detach", (place) => {
    draft.focus();
    choose(attachments.toSpliced(place, 1));
  });

  write(kept("draft") ?? "");
  choose(kept("draft-files") ?? []);
  return {
    complain,
    takeBack(message) {
      write([message.text, draft.value].filter(Boolean).join("\n"));
      choose([...message.attachments, ...attachments]);
      draft.focus();
    },
  };
}

/** Which limit a message is past, if any. */
function excess(fields, limits) {
  const { length } = [...fields.text];
  if (length > limits.text) {
    return `A message may have up to ${number(limits.text)} characters, and this has ${number(length)}.`;
  }
  if (fields.attachments.length > limits.files) {
    return `A message may have up to ${counted(limits.files, "file")}.`;
  }
  const isTooLarge = new Blob([JSON.stringify(fields)]).size + ENVELOPE > limits.body;
  // Files travel as base64.
  return isTooLarge && `A message with its files may have up to ${size(limits.body * 0.75)}.`;
}

/** Null if it cannot be read, as a folder cannot. */
function dataUrl(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.addEventListener("loadend", () => resolve(reader.result));
    reader.readAsDataURL(file);
  });
}
