// The token with which this browser is signed in. All its tabs share it.

import { signal } from "@preact/signals";
import { recall, remember } from "../ui/storage";

export const token = signal(recall("token"));
/** Why the server ended the last sign-in, if it did. */
export const refusal = signal("");

export function signIn(secret: string): void {
  remember("token", secret);
  refusal.value = "";
  token.value = secret;
}

export function signOut(why = ""): void {
  remember("token", "");
  refusal.value = why;
  token.value = "";
}

/** The refusal may come after a sign-in with another token, in this tab or in another. */
export function dropRefused(secret: string, why: string): void {
  if (secret !== token.peek()) return;
  const stored = recall("token");
  if (stored && stored !== secret) token.value = stored;
  else signOut(why);
}

addEventListener("storage", (event) => {
  if (event.key === "berth.token") token.value = recall("token");
});
