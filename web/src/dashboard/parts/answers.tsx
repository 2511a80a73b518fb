// What is shown while an answer is missing or stale, and actions that may fail.

import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { type ApiError, toApiError } from "../../api/client";
import { outage } from "../../live/connection";
import type { Answer } from "../../live/query";
import { sentence } from "../../ui/format";
import type { IconName } from "../../ui/icons";
import { Empty, Message, Notice } from "../../ui/widgets";

const FAILURES: Record<string, [IconName, string] | undefined> = {
  denied: ["lock", "You may not see this"],
  not_found: ["search", "Not found"],
  refused: ["info", "Not available here"],
  invalid: ["alert", "The server refused this request"],
  exhausted: ["clock", "You are at a limit"],
  unreachable: ["alert", "No connection"],
};

export function Failure({ error }: { error: ApiError }): JSX.Element {
  const [icon, title] = FAILURES[error.code] ?? ["alert", "This could not be loaded"];
  return (
    <Empty icon={icon} title={title}>
      <Message text={error.message} /> {error.passing && "Trying again…"}
    </Empty>
  );
}

export function Awaited<T>(props: {
  answer: Answer<T>;
  children?: (data: T) => ComponentChildren;
}): JSX.Element {
  const { data, error } = props.answer;
  if (data === undefined) {
    const cause = error ?? outage.value;
    return cause ? <Failure error={cause} /> : <output class="loading" aria-label="Loading" />;
  }
  return (
    <>
      {error && !outage.value && (
        <Notice tone="warning">This may be out of date. {sentence(error.message)}</Notice>
      )}
      {props.children?.(data)}
    </>
  );
}

export interface Action {
  run: (call: () => Promise<unknown>) => Promise<void>;
  busy: boolean;
  /** A notice of why the last run failed. */
  failure: ComponentChildren;
}

export function useAction(done?: () => void): Action {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<ApiError>();
  return {
    busy,
    failure: error && (
      <Notice tone="bad">
        <Message text={error.message} />
      </Notice>
    ),
    async run(call) {
      if (busy) return;
      setBusy(true);
      setError(undefined);
      await call().then(done, (cause) => setError(toApiError(cause)));
      setBusy(false);
    },
  };
}
