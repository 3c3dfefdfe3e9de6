// Sums numbers in a worker thread, and sends the sum and a child's output through a server on loopback.
const { Worker, isMainThread, parentPort } = require("worker_threads");
const { execFileSync } = require("child_process");
const net = require("net");

if (!isMainThread) {
  parentPort.postMessage([...Array(2000).keys()].reduce((sum, number) => sum + number));
} else {
  new Worker(__filename).on("message", (sum) => {
    const server = net.createServer((client) => client.end(`${sum} ${execFileSync("echo", ["child"])}`));
    server.listen(0, "127.0.0.1", () => {
      net.connect(server.address().port, "127.0.0.1").on("close", () => server.close()).pipe(process.stdout);
    });
  });
}
