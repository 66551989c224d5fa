// Usage: node -e SOURCE fetch|http2 AUTHORIZATION URL...
const assert = require("node:assert");
const { once } = require("node:events");
const { connect } = require("node:http2");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { createGunzip } = require("node:zlib");

const [mode, authorization, ...urls] = process.argv.slice(1);

const print = (data) => new Promise((resolve) => process.stdout.write(data, resolve));

async function show(body, status, echo) {
  for await (const part of body ?? []) await print(part);
  await print(`\n${status} ${echo ?? ""}\n`);
}

async function withFetch() {
  for (const url of urls) {
    const response = await fetch(url, { headers: { authorization } });
    await show(response.body, response.status, response.headers.get("x-echo"));
    // Only then is the connection free for the next request.
    await nextTurn();
  }
}

async function withHTTP2() {
  const session = connect(urls[0]);
  for (const url of urls) {
    const stream = session.request({ ":path": new URL(url).pathname, authorization, "accept-encoding": "gzip, deflate, br" });
    const [headers] = await once(stream, "response");
    const body = headers["content-encoding"] === "gzip" ? stream.pipe(createGunzip()) : stream;
    await show(body, headers[":status"], headers["x-echo"]);
    assert(!stream.rstCode, "the stream was reset");
  }
}

({ fetch: withFetch, http2: withHTTP2 })[mode]().then(() => process.exit());
