import type { Context } from "../limiter/check.ts";

/** These report how a socket ended, and may not be sent. */
const UNSENDABLE_CLOSE_CODES = new Set([1005, 1006, 1015]);

export interface Watcher {
  onEnd(): void;
  /** Leave it out where it is not needed, since it makes every byte pass through JavaScript. */
  onBytes?: (count: number) => void;
}

/** The Workers classes move bytes without running JavaScript. Node, where users test, has only the standard one. */
function passThrough(length: string | null): TransformStream {
  if (typeof FixedLengthStream !== "function") return new TransformStream();
  return length ? new FixedLengthStream(Number(length)) : new IdentityTransformStream();
}

export function counted(
  body: ReadableStream<Uint8Array>,
  onBytes: (count: number) => void,
): ReadableStream<Uint8Array> {
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      onBytes(chunk.byteLength);
      controller.enqueue(chunk);
    },
  });
  return body.pipeThrough(counter);
}

/** The same response, telling the watcher when its body or its WebSocket is over, for whatever reason. */
export function watchEnd(response: Response, watcher: Watcher, context: Context): Response {
  const { onEnd, onBytes } = watcher;
  if (response.webSocket) {
    const webSocket = relay(response.webSocket, watcher);
    return new Response(null, { status: response.status, headers: response.headers, webSocket });
  }
  if (!response.body) {
    onEnd();
    return response;
  }
  // The runtime sends a Content-Length only for a stream that knows its own. An encoded body may be
  // decoded on the way, so that its length is not the header's.
  const { readable, writable } = passThrough(
    response.headers.has("content-encoding") ? null : response.headers.get("content-length"),
  );
  const body = onBytes ? counted(response.body, onBytes) : response.body;
  context.waitUntil(body.pipeTo(writable).then(onEnd, onEnd));
  return new Response(readable, response);
}

/** A socket that is handed on cannot be watched, so the client gets a second one, joined to the first. */
function relay(origin: WebSocket, { onEnd, onBytes }: Watcher): WebSocket {
  const [forClient, client] = Object.values(new WebSocketPair()) as [WebSocket, WebSocket];
  for (const [from, to] of [
    [origin, client],
    [client, origin],
  ] as const) {
    const close = (code: number, reason: string): void => {
      onEnd();
      if (to.readyState === WebSocket.OPEN)
        to.close(UNSENDABLE_CLOSE_CODES.has(code) ? undefined : code, reason || undefined);
    };
    from.binaryType = "arraybuffer";
    from.accept();
    from.addEventListener("message", ({ data }) => {
      if (from === origin) onBytes?.(new Blob([data]).size);
      if (to.readyState === WebSocket.OPEN) to.send(data);
    });
    from.addEventListener("close", ({ code, reason }) => close(code === 1006 ? 1011 : code, reason));
    from.addEventListener("error", () => close(1011, ""));
  }
  return forClient;
}
