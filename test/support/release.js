import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { bundle } from "../../scripts/workerd.ts";

/** The first release's test Worker, built from this repository's history. */
export async function firstRelease() {
  const folder = mkdtempSync(join(tmpdir(), "edgelimit-"));
  try {
    execFileSync("tar", ["-x", "-C", folder], {
      input: execFileSync("git", ["archive", "c4b95e7"], { maxBuffer: 1e8 }),
    });
    symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
    execFileSync("node", ["scripts/build-dashboard.mjs"], { cwd: folder });
    return await bundle(join(folder, "test/support/worker.js"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
