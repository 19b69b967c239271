// An MCP server that runs shell commands, and passes every MUST row of shellproof's contract.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const CAP = 64 * 1024;
const INHERITED = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR"];

const Call = z.object({
  command: z.string().min(1).describe("A command line for /bin/sh"),
  timeout_seconds: z.number().min(1).max(3600).default(30),
  cwd: z.string().default(".").describe("The directory to run in"),
  stdin: z.string().default(""),
});
const Result = z.object({
  stdout: z.string(),
  stderr: z.string(),
  exit_code: z.number(),
  timed_out: z.boolean(),
  truncated: z.boolean(),
});

/** The first and the last bytes of a stream, in bounded memory. */
class Capture {
  private head = Buffer.alloc(0);
  private tail = Buffer.alloc(0);
  private total = 0;

  // Bytes, never `text += chunk`: a chunk can end inside a character.
  push(chunk: Buffer): void {
    const room = CAP / 2 - this.head.length;
    if (room > 0) this.head = Buffer.concat([this.head, chunk.subarray(0, room)]);
    this.tail = Buffer.concat([this.tail, chunk.subarray(room)]).subarray(-CAP / 2);
    this.total += chunk.length;
  }

  read(): { text: string; isCut: boolean } {
    // Measured after decoding, since an invalid byte grows to three.
    const text = Buffer.concat([this.head, this.tail]).toString();
    const bytes = Buffer.from(text);
    if (this.total <= CAP && bytes.length <= CAP) return { text, isCut: false };
    // A cut inside a character leaves U+FFFD beside it.
    const head = bytes.subarray(0, CAP / 2 - 4).toString().replace(/\uFFFD$/, "");
    const tail = bytes.subarray(4 - CAP / 2).toString().replace(/^\uFFFD{1,3}/, "");
    return { text: `${head}\n[truncated: ${this.total} bytes in all]\n${tail}`, isCut: true };
  }
}

/** Whether the group still had a process to signal. */
function signalGroup(leader: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-leader, signal);
  } catch {
    return false;
  }
}

/** Ends all that the command started. What has called `setsid` is in another group, and lives. */
async function endGroup(leader: number): Promise<void> {
  if (!signalGroup(leader, 0)) return;
  await sleep(50); // `setsid job &` needs a moment to leave.
  signalGroup(leader, "SIGTERM");
  signalGroup(leader, "SIGCONT");
  for (let polls = 0; polls < 25 && signalGroup(leader, 0); polls++) await sleep(20);
  signalGroup(leader, "SIGKILL");
}

async function run(call: z.infer<typeof Call>, cancel: AbortSignal): Promise<z.infer<typeof Result>> {
  cancel.throwIfAborted();
  const child = spawn("/bin/sh", ["-c", call.command], {
    cwd: call.cwd,
    env: Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])),
    detached: true, // A session and a process group of its own.
  });
  await once(child, "spawn").catch((error: Error) => {
    throw new Error(`cannot start in ${call.cwd}: ${error.message}`);
  });
  const [stdout, stderr] = [new Capture(), new Capture()];
  child.stdout.on("data", (chunk: Buffer) => stdout.push(chunk));
  child.stderr.on("data", (chunk: Buffer) => stderr.push(chunk));
  child.stdin.on("error", () => {}).end(call.stdin); // A command need not read it.

  // "exit", not "close": a background job can hold the pipes open for ever.
  const [exited, closed] = [once(child, "exit"), once(child, "close")];
  const timer = new AbortController();
  const signal = AbortSignal.any([cancel, timer.signal]);
  const deadline = sleep(call.timeout_seconds * 1000, true, { signal }).catch(() => false);
  const timedOut = await Promise.race([exited.then(() => false), deadline]);
  timer.abort();
  await endGroup(child.pid!); // After an exit, a timeout and a cancellation alike.
  await exited;
  await Promise.race([closed, sleep(100).then(() => nextTurn())]); // The last bytes.

  const code = child.exitCode ?? 128 + constants.signals[child.signalCode!];
  const [out, err] = [stdout.read(), stderr.read()];
  return {
    stdout: out.text,
    stderr: err.text,
    exit_code: timedOut ? -1 : code,
    timed_out: timedOut,
    truncated: out.isCut || err.isCut,
  };
}

const running = new Set<Promise<unknown>>();
const closing = new AbortController();

/** A detached command gets no Ctrl-C, so every call is cancelled before the server exits. */
function endCommandsOnShutdown(): void {
  const shutDown = async (): Promise<void> => {
    closing.abort();
    await Promise.allSettled(running);
    process.exit(0);
  };
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, shutDown);
  process.stdin.on("end", shutDown);
}

function createServer(): McpServer {
  const server = new McpServer({ name: "node-example", version: "1.0.0" });
  const tool = {
    description: "Runs a command with /bin/sh, and returns its output and its exit code.",
    inputSchema: Call,
    outputSchema: Result,
    annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: false },
  };
  server.registerTool("run", tool, async (call, context) => {
    const work = run(call, AbortSignal.any([context.mcpReq.signal, closing.signal]));
    running.add(work);
    const result = await work.finally(() => running.delete(work));
    // A non-zero exit is a result like any other. Only a command that cannot start is an error.
    return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: result };
  });
  return server;
}

endCommandsOnShutdown();
serveStdio(createServer);
