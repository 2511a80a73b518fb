// A scrolling picture of any height, of which only the part in view is drawn.

import type { ComponentChildren, JSX, RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Ink, ink } from "../ui/theme";
import type { Pen, Rect } from "./paint";

export interface Size {
  width: number;
  height: number;
}

/** The inner size of an element. It is zero until that is known. */
export function useSize(element: RefObject<HTMLElement | null>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => {
      if (entry) setSize({ width: entry.target.clientWidth, height: entry.target.clientHeight });
    });
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, [element]);
  return size;
}

/** Keeps to the side of the pointer that has more room. */
export function Tip(props: { x: number; y: number; children: ComponentChildren }): JSX.Element {
  const { x, y } = props;
  const shift = (far: boolean): string => (far ? "calc(-100% - 14px)" : "14px");
  const translate = `${shift(x > innerWidth - 340)} ${shift(y > innerHeight / 2)}`;
  return (
    <div class="tip" role="tooltip" style={{ left: `${x}px`, top: `${y}px`, translate }}>
      {props.children}
    </div>
  );
}

export interface Picture<Item> {
  height: number;
  /** `view` is the part that shows, in the picture's coordinates. */
  draw: (pen: Pen, view: Rect, ink: Ink) => void;
  itemAt: (x: number, y: number, view: Rect) => Item | undefined;
  /** What is scrolled into view, whenever its key changes. */
  focus?: { key: string; top: number; bottom: number };
  /** Returns whether it used the key. */
  onKey?: (key: string) => boolean;
}

export function Surface<Item>(props: {
  label: string;
  picture: (size: Size) => Picture<Item>;
  describe: (item: Item) => ComponentChildren;
  onPick?: (item: Item | undefined) => void;
}): JSX.Element {
  const scroller = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const size = useSize(scroller);
  const picture = props.picture(size);
  const colors = ink.value;
  const frame = useRef(0);
  const view = (): Rect => ({ ...size, x: 0, y: Math.round(scroller.current?.scrollTop ?? 0) });

  function draw(): void {
    const pen = canvas.current?.getContext("2d");
    if (!pen || size.width === 0) return;
    const scale = devicePixelRatio;
    // This also clears it.
    pen.canvas.width = Math.round(size.width * scale);
    pen.canvas.height = Math.round(size.height * scale);
    pen.setTransform(scale, 0, 0, scale, 0, -view().y * scale);
    picture.draw(pen, view(), colors);
  }

  function redraw(): void {
    cancelAnimationFrame(frame.current);
    frame.current = requestAnimationFrame(draw);
  }

  useLayoutEffect(redraw);

  const { focus } = picture;
  // Only a new key scrolls, so that the reader may scroll away from it.
  useLayoutEffect(() => {
    const { y, height } = view();
    if (!focus || height === 0 || (focus.top >= y + 32 && focus.bottom <= y + height)) return;
    scroller.current?.scrollTo({ top: focus.top - height / 4 });
  }, [focus?.key, size.height === 0]);

  function itemAt(event: { clientX: number; clientY: number }): Item | undefined {
    const corner = canvas.current?.getBoundingClientRect();
    if (!corner) return undefined;
    return picture.itemAt(event.clientX - corner.x, event.clientY - corner.y + view().y, view());
  }

  return (
    <div
      ref={scroller}
      class="surface"
      role="application"
      aria-label={props.label}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes keys
      tabIndex={0}
      onScroll={redraw}
      onKeyDown={(event) => {
        const plain = !event.altKey && !event.ctrlKey && !event.metaKey;
        if (plain && picture.onKey?.(event.key)) event.preventDefault();
      }}
    >
      <div style={{ height: `${Math.max(picture.height, size.height)}px` }}>
        <canvas
          ref={canvas}
          style={{ width: `${size.width}px`, height: `${size.height}px` }}
          onClick={(event) => props.onPick?.(itemAt(event))}
        />
      </div>
      <Hover canvas={canvas} itemAt={itemAt} describe={props.describe} />
    </div>
  );
}

/** A component of its own, so that a moving pointer does not redraw the picture. */
function Hover<Item>(props: {
  canvas: RefObject<HTMLCanvasElement | null>;
  itemAt: (event: MouseEvent) => Item | undefined;
  describe: (item: Item) => ComponentChildren;
}): JSX.Element | null {
  const [pointer, setPointer] = useState<MouseEvent>();
  const item = pointer && props.itemAt(pointer);
  useLayoutEffect(() => {
    const canvas = props.canvas.current;
    if (!canvas) return;
    canvas.onmousemove = setPointer;
    canvas.onmouseleave = () => setPointer(undefined);
    canvas.style.cursor = item ? "pointer" : "";
  });
  if (!pointer || !item) return null;
  return (
    <Tip x={pointer.clientX} y={pointer.clientY}>
      {props.describe(item)}
    </Tip>
  );
}
