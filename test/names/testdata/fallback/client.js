// As client.c, with Node's own choice among addresses, which leaves out any that is repeated.
const { once } = require('node:events');
const net = require('node:net');

const [host, port, workers, rounds] = process.argv.slice(2);

async function work() {
  for (let round = 0; round < rounds; round++) {
    const socket = net.connect({ host, port, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: 3500 });
    socket.setTimeout(20000, () => socket.destroy(new Error('no address answers')));
    await once(socket, 'connect').then(() => console.log('ok'), () => {});
    socket.destroy();
  }
}

for (let worker = 0; worker < workers; worker++) work();
