/** Many decisions need no store, and a promise would cost more than they do. */
export type MaybePromise<T> = T | Promise<T>;

export const andThen = <T, U>(
  value: MaybePromise<T>,
  next: (value: T) => MaybePromise<U>,
): MaybePromise<U> => (value instanceof Promise ? value.then(next) : next(value));

/** `Promise.all`, without the promise where none of the values is one. */
export const all = <T extends readonly unknown[]>(
  values: T,
): MaybePromise<{ [Index in keyof T]: Awaited<T[Index]> }> =>
  (values.some((value) => value instanceof Promise) ? Promise.all(values) : values) as never;
