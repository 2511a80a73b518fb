import type { JSX } from "preact";
import { offered, signIn } from "../../api/token";
import { server } from "../../live/connection";
import { Dialog } from "../../ui/controls";

/** Asks before a link's token replaces one that the server still takes. */
export function Offer(): JSX.Element | null {
  const secret = offered.value;
  const caller = server.value;
  if (!secret || !caller) return null;
  const decline = (): void => {
    offered.value = "";
  };
  return (
    <Dialog title="Change your sign-in?" onClose={decline}>
      <p>
        You are signed in as {caller.user}, and the link that you opened holds another token. Use it
        only if you made that link, or trust whoever did.
      </p>
      <form method="dialog">
        <button type="submit">Stay signed in</button>
        <button type="button" onClick={() => signIn(secret)}>
          Use the link's token
        </button>
      </form>
    </Dialog>
  );
}
