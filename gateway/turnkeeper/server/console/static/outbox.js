// What has been typed here and is not in the transcript yet. It outlasts a reload.
//
// A message gets its id before it is first sent, and is sent until the gateway says that it is
// stored. The gateway drops a repeat of an id, so it counts once however often that takes.

import { call, onFailure } from "./api.js";
import { keep, kept } from "./tab.js";

const SEND_DEADLINE = 30_000;

let messages = kept("outbox") ?? [];

export const waiting = () => messages;

/** False if the tab's storage has no room for it. */
export function add(fields) {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  const id = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const more = [...messages, { id, written: Date.now(), ...fields }];
  const fits = keep("outbox", more);
  if (fits) messages = more;
  return fits;
}

export function remove(id) {
  messages = messages.filter((message) => message.id !== id);
  keep("outbox", messages);
}

/** Send in order. Returns the ids that are stored; a passing Failure is thrown. */
export async function flush(path) {
  const stored = [];
  for (const message of messages.filter((each) => !each.problem)) {
    // Not its time, since this browser's clock may differ from the gateway's.
    const { written, ...fields } = message;
    const body = { ...fields, waited: (Date.now() - written) / 1000 };
    await call(path, { body, deadline: SEND_DEADLINE }).then(
      () => stored.push(message.id),
      onFailure((failure) => {
        if (failure.passing) throw failure;
        message.problem = failure.message;
        keep("outbox", messages);
      }),
    );
  }
  return stored;
}
