/** Every system's window, unless a figure says otherwise. An address rule with a longer one is exact by default. */
export const WINDOW_MS = 3_600_000;
