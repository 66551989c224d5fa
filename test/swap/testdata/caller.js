// Usage: node -e SOURCE fetch|http2 ORIGIN AUTHORIZATION 'METHOD PATH'...
// Prints each answer's encoding, or "failed".
const { once } = require("node:events");
const { connect } = require("node:http2");

const [mode, origin, authorization, ...calls] = process.argv.slice(1);
let session;

async function withFetch(method, path) {
  const response = await fetch(origin + path, { method, headers: { authorization } });
  await response.text();
  return response.headers.get("content-encoding");
}

async function withHTTP2(method, path) {
  if (!session || session.closed || session.destroyed) session = connect(origin).on("error", () => {});
  const stream = session.request({ ":path": path, ":method": method, authorization, "accept-encoding": "gzip, deflate" });
  const [[headers]] = await Promise.all([once(stream, "response"), once(stream.end().resume(), "end")]);
  return headers["content-encoding"];
}

async function main() {
  const call = { fetch: withFetch, http2: withHTTP2 }[mode];
  for (const line of calls) console.log((await call(...line.split(" ")).catch(() => "failed")) ?? "plain");
  process.exit();
}

main();
