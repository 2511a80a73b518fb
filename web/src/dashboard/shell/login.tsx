import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { refusal, signIn } from "../../api/token";

import { Logo, Message, Notice } from "../../ui/widgets";

export function Login(): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const [mistake, setMistake] = useState("");
  useEffect(() => {
    document.title = "Sign in · Berth";
    input.current?.focus();
  }, []);

  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const secret = input.current?.value.trim() ?? "";
    if (/^[!-~]+$/.test(secret)) signIn(secret);
    else setMistake("that is no token: one is a single word of ASCII");
  }

  const problem = mistake || refusal.value;
  return (
    <main class="login">
      <Logo />
      <form class="card" onSubmit={submit}>
        <h1>Sign in</h1>
        {problem && (
          <Notice tone="bad">
            <Message text={problem} />
          </Notice>
        )}
        <label>
          Token
          <input ref={input} type="password" autocomplete="off" required />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
      <p class="muted">
        <code>berth dashboard</code> opens this page signed in.
        <br />
        An operator makes tokens with <code>berth token create</code>.
      </p>
    </main>
  );
}
