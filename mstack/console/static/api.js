// Talking to the server. The key lasts as long as the tab does.

export const KEY = "mstack.key";

export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Call an endpoint, with a POST if there is a body. It throws `Refused`, with words that can be shown. */
export async function call(path, query = {}, body, signal) {
  const key = sessionStorage.getItem(KEY);
  const headers = {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const given = Object.entries(query).filter(([, value]) => value);
  let reply, data;
  try {
    reply = await fetch(`api/${path}?${new URLSearchParams(given)}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers,
      signal,
    });
    data = await reply.json();
  } catch {
    signal?.throwIfAborted();
    throw new Refused("M-Stack cannot be reached. Check that it is still running, and try again.", 0);
  }
  if (!reply.ok)
    throw new Refused(data.error?.message ?? `The server answered with status ${reply.status}.`, reply.status);
  return data;
}
