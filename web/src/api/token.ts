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

addEventListener("storage", (event) => {
  if (event.key === "berth.token") token.value = recall("token");
});
