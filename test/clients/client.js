// Usage: node -e SOURCE fetch|https|http2 URL AUTHORIZATION CONNECTIONS ROUNDS
const assert = require("node:assert");
const { once } = require("node:events");
const http = require("node:http");
const { connect } = require("node:http2");
const https = require("node:https");
const { setTimeout: sleep } = require("node:timers/promises");
const tls = require("node:tls");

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

// Node itself takes no notice of HTTPS_PROXY. This gives the options that go through it.
async function tunnel(protocol) {
  if (!process.env.HTTPS_PROXY) return {};
  const { hostname, port } = new URL(url);
  const path = `${hostname}:${port || 443}`;
  const proxy = new URL(process.env.HTTPS_PROXY);
  const headers = {}; // Node gives the proxy as the Host
  if (proxy.username) headers["proxy-authorization"] = `Basic ${btoa(`${proxy.username}:${proxy.password}`)}`;
  const [response, socket] = await once(http.request(proxy.origin, { method: "CONNECT", path, headers }).end(), "connect");
  assert.equal(response.statusCode, 200);
  return { createConnection: () => tls.connect({ socket, servername: hostname, ALPNProtocols: [protocol] }) };
}

async function withHTTPS() {
  const agent = Object.assign(new https.Agent({ keepAlive: true, maxSockets: 1 }), await tunnel("http/1.1"));
  for (let round = 0; round < rounds; round++) {
    const [response] = await once(https.get(url, { agent, headers: { authorization } }), "response");
    await once(response.resume(), "end");
    assert.equal(response.statusCode, 200);
  }
}

async function withHTTP2() {
  const session = connect(url, await tunnel("h2"));
  for (let round = 0; round < rounds; round++) {
    const stream = session.request({ ":path": new URL(url).pathname, authorization });
    const [[headers]] = await Promise.all([once(stream, "response"), once(stream.resume(), "end")]);
    assert.equal(headers[":status"], 200);
  }
  session.close();
}

async function main() {
  const converse = { fetch: withFetch, https: withHTTPS, http2: withHTTP2 }[mode];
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
