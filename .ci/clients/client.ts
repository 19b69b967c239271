// Drives the server with the official TypeScript SDK. Usage: client.js SERVER REVISION

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [server, revision] = process.argv.slice(2);
const mode = revision < "2026" ? "legacy" : "auto";
const client = new Client({ name: "ci", version: "0" }, { versionNegotiation: { mode } });
const complaints: Error[] = [];
client.onerror = (error) => complaints.push(error);

type Fields = Record<string, unknown>;
type Options = Parameters<Client["callTool"]>[1];

/** The SDK checks the structured result against the tool's output schema. */
async function call(name: string, args: Fields, options?: Options): Promise<Fields> {
  const result = await client.callTool({ name, arguments: args }, options);
  return { isError: result.isError, ...(result.structuredContent as Fields) };
}

/** Starts a tree whose processes all hold one connection to us, so its end is their death. */
async function startTree(seconds: number, options?: Options) {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  const script = `echo started; exec 3<>/dev/tcp/127.0.0.1/${port}; sleep 90 & sleep 90`;
  const args = { cmd: "bash", args: ["-c", script], timeout_seconds: seconds };
  const outcome = call("exec", args, options).catch((): Fields => ({ rejected: true }));
  const [connection] = (await once(listener, "connection")) as [Socket];
  listener.close();
  return { outcome, gone: once(connection.resume(), "close") };
}

await client.connect(new StdioClientTransport({ command: server }));
assert.equal(client.getNegotiatedProtocolVersion(), revision);

const { tools } = await client.listTools();
assert.deepEqual(
  tools.map((tool) => tool.name),
  ["exec", "run_command", "job"],
);

const echoed = await call("exec", { cmd: "cat", stdin: "héllo" });
assert.deepEqual([echoed.exit_code, echoed.stdout], [0, "héllo"]);
const failed = await call("run_command", { command: "echo no >&2; exit 3" });
assert.deepEqual([failed.isError, failed.exit_code, failed.stderr], [false, 3, "no\n"]);
const missing = await call("exec", { cmd: "no-such-program" });
assert.deepEqual([missing.isError, missing.exit_code], [true, -1]);

// The largest reply there is. This SDK drops the connection at 10 MiB.
const flood = "head -c 2000000 /dev/zero; head -c 2000000 /dev/zero >&2";
const cut = await call("exec", { cmd: "sh", args: ["-c", flood], max_output_bytes: 1 << 20 });
assert.deepEqual([cut.stdout_truncated, cut.stderr_truncated], [true, true]);

let notifications = 0;
const slow = await startTree(2, { onprogress: () => notifications++ });
const timedOut = await slow.outcome;
assert.deepEqual([timedOut.timed_out, timedOut.stdout], [true, "started\n"]);
assert.ok(notifications > 0, "no progress arrived");
await slow.gone;

const abort = new AbortController();
const cancelled = await startTree(90, { signal: abort.signal });
abort.abort();
assert.ok((await cancelled.outcome).rejected);
await cancelled.gone;

const family = await call("run_command", { command: "echo $PPID $(cat /proc/$PPID/task/*/children)" });
const abandoned = await startTree(90);
// Such as a reply or progress for a request that was over.
assert.deepEqual(complaints, []);
await client.close();
await abandoned.gone;
const pids = String(family.stdout).trim().split(" ");
assert.deepEqual(
  pids.filter((pid) => existsSync(`/proc/${pid}`)),
  [],
  "the server or its guardian is still there",
);

console.log(`ok: TypeScript SDK, protocol ${revision}`);
