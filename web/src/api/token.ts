// The token with which this browser is signed in. All its tabs share it.

import { signal } from "@preact/signals";
import { recall, remember } from "../ui/storage";

export const token = signal(recall("token"));
/** Why the server ended the last sign-in, if it did. */
export const refusal = signal("");

/** A link's token, while the user has yet to say whether it replaces theirs. */
export const offered = signal("");

/** Any site can send the browser to a link, so its token never replaces one unasked. */
export function offer(secret: string): void {
  if (!token.peek() || secret === token.peek()) signIn(secret);
  else offered.value = secret;
}

export function signIn(secret: string): void {
  offered.value = "";
  remember("token", secret);
  refusal.value = "";
  token.value = secret;
}

export function signOut(why = ""): void {
  offered.value = "";
  remember("token", "");
  refusal.value = why;
  token.value = "";
}

/** The refusal may come after a sign-in with another token, in this tab or in another. */
export function dropRefused(secret: string, why: string): void {
  if (secret !== token.peek()) return;
  const stored = recall("token");
  if (stored && stored !== secret) token.value = stored;
  else if (offered.peek()) signIn(offered.peek());
  else signOut(why);
}

addEventListener("storage", (event) => {
  if (event.key === "berth.token") token.value = recall("token");
});
