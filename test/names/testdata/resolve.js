// As resolve.c, through c-ares. Node's resolver applies no search domains.
const dns = require('node:dns/promises');
const net = require('node:net');
const { once } = require('node:events');

async function main(name, port) {
  const noData = (error) => (error.code === dns.NODATA ? [] : Promise.reject(error));
  const families = await Promise.all([dns.resolve4(name).catch(noData), dns.resolve6(name).catch(noData)]);
  const addresses = families.flat();
  console.log(addresses.join('\n'));
  for (const address of addresses) {
    const socket = net.connect(port, address);
    const [greeting] = await once(socket, 'data').catch(() => []);
    socket.destroy();
    if (greeting) return console.log(String(greeting));
  }
  throw new Error('no address connects');
}

main(...process.argv.slice(2));
