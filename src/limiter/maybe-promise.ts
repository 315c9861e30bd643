/** A result that may be there already. Many decisions need no store, and a promise costs more than they do. */
export type Soon<T> = T | Promise<T>;

export const andThen = <T, U>(value: Soon<T>, next: (value: T) => Soon<U>): Soon<U> =>
  value instanceof Promise ? value.then(next) : next(value);
