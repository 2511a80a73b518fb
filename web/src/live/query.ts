import { useEffect, useRef, useState } from "preact/hooks";
import type { ApiError } from "../api/client";
import { type Pace, type Repeater, repeat } from "./repeat";

/** After a failure, `data` is the last answer that there was. */
export interface Answer<T> {
  data?: T;
  error?: ApiError;
}

export interface LiveAnswer<T> extends Answer<T> {
  /** The answer for an earlier key, until one for this has come. */
  previous?: T;
  refresh: () => void;
}

/** Keeps the answer of `load` current. `key` names all that `load` and `pace` depend on. */
export function useLive<T>(
  key: string,
  load: (stop: AbortSignal) => Promise<T>,
  pace: Pace,
): LiveAnswer<T> {
  const [state, setState] = useState<Answer<T> & { key?: string }>({});
  const repeater = useRef<Repeater | undefined>(undefined);
  useEffect(() => {
    repeater.current = repeat(
      async (stop) => {
        const data = await load(stop);
        if (!stop.aborted) setState({ key, data });
      },
      pace,
      (error) => setState((old) => ({ key, error, data: old.key === key ? old.data : undefined })),
    );
    return repeater.current.stop;
  }, [key]);
  const refresh = (): void => repeater.current?.refresh();
  return state.key === key ? { ...state, refresh } : { previous: state.data, refresh };
}
