// A shell server as it is often first written. docs/guide.md finds its faults, and fixes the first.

import { spawn } from "node:child_process";
import { once } from "node:events";

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const Call = z.object({
  command: z.string().min(1).describe("A command line for /bin/sh"),
  timeout_seconds: z.number().min(1).max(3600).default(30),
});

async function run(call: z.infer<typeof Call>, cancel: AbortSignal): Promise<object> {
  cancel.throwIfAborted();
  const child = spawn("/bin/sh", ["-c", call.command], {
    stdio: ["ignore", "pipe", "pipe"],
  });
  const end = (): void => {
    child.kill("SIGKILL");
  };
  const result = { stdout: "", stderr: "", timed_out: false };
  child.stdout.setEncoding("utf8").on("data", (text: string) => (result.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text: string) => (result.stderr += text));
  const timer = setTimeout(() => {
    result.timed_out = true;
    end();
  }, call.timeout_seconds * 1000);
  cancel.addEventListener("abort", end);

  const closed = once(child, "close");
  const [code] = await once(child, "exit");
  clearTimeout(timer);
  end();
  await Promise.race([closed, new Promise((resolve) => setTimeout(resolve, 100))]);
  return { ...result, exit_code: code ?? -1 };
}

serveStdio(() => {
  const server = new McpServer({ name: "first-try", version: "0.1.0" });
  const tool = { description: "Runs a command with /bin/sh.", inputSchema: Call };
  server.registerTool("run", tool, async (call, context) => {
    const result = await run(call, context.mcpReq.signal);
    return { content: [{ type: "text", text: JSON.stringify(result) }] };
  });
  return server;
});
