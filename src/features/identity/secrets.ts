export function secretIn(env: object, name: string): string {
  const value: unknown = Reflect.get(env, name);
  if (typeof value === "string" && value) return value;
  throw new Error(`The rules name the secret ${name}, which is not set. Run: wrangler secret put ${name}`);
}
