// Usage: node -e SOURCE fetch|http2 URL AUTHORIZATION CONNECTIONS ROUNDS
const assert = require("node:assert");
const { once } = require("node:events");
const { connect } = require("node:http2");
const { setTimeout: sleep } = require("node:timers/promises");

const [mode, url, authorization, connections, rounds] = process.argv.slice(1);

// fetch gives a connection 10 s to open, which loss or a busy machine can exceed. No request has
// been sent by then.
function fetchPatiently() {
  return fetch(url, { headers: { authorization } }).catch((error) => {
    if (error.cause?.code !== "UND_ERR_CONNECT_TIMEOUT") throw error;
    return fetchPatiently();
  });
}

async function withFetch() {
  for (let round = 0; round < rounds; round++) {
    const response = await fetchPatiently();
    await response.text();
    assert.equal(response.status, 200);
  }
}

async function withHTTP2() {
  const session = connect(url);
  for (let round = 0; round < rounds; round++) {
    const stream = session.request({ ":path": new URL(url).pathname, authorization });
    const [[headers]] = await Promise.all([once(stream, "response"), once(stream.resume(), "end")]);
    assert.equal(headers[":status"], 200);
  }
  session.close();
}

async function main() {
  const converse = { fetch: withFetch, http2: withHTTP2 }[mode];
  const conversations = [];
  while (conversations.length < connections) {
    conversations.push(converse());
    // Started all together, the handshakes would delay one another past those 10 s.
    await sleep(2);
  }
  await Promise.all(conversations);
  process.exit();
}

main();
