// For Node, Bun and Deno: fetch.mjs URL AUTHORIZATION
import { argv } from "node:process";

const response = await fetch(argv[2], { headers: { authorization: argv[3] } });
if (!response.ok) throw new Error(`status ${response.status}`);
console.log(await response.text());
