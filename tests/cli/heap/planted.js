// `node planted.js OUT` keeps sessions in an object that is used as a map, and writes a heap snapshot to OUT.
const secret = [..."terces_detnalp"].reverse().join("");
const LITERAL = "planted_secret_literal";

class Session {
  constructor(id) {
    this.history = new Array(200).fill(id);
    this.token = secret + id;
  }
}

class Store {
  constructor() {
    this.sessions = {};
  }

  add(id) {
    this.sessions[secret + id] = new Session(id);
  }
}

class Weakly {
  constructor() {
    this.numbers = new Array(100_000).fill(0);
  }
}

const large = () => new Array(20_000).fill(0);
const store = new Store();
for (let id = 0; id < 5_000; id++) store.add(id);
const key = {};
const others = [
  { [secret]: large() },
  { [LITERAL]: large() },
  JSON.parse(`{"${secret}_parsed": [${large()}]}`),
  Object.assign(new Store(), { [`${secret}_own`]: large() }),
  new Map([[secret, large()]]),
  new RegExp(secret),
  { [Symbol(secret)]: large() },
  { [secret]: function () {} }[secret],
  new WeakMap([[key, new Weakly()]]),
];
globalThis.keep = () => [store, others, key, LITERAL];
require("v8").writeHeapSnapshot(process.argv[2]);
