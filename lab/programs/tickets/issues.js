const { createHash } = require("node:crypto");
const { debuglog } = require("node:util");
const _ = require("lodash");
const qs = require("qs");
const semver = require("semver");
const { tickets, page } = require("./fixtures");

const debug = debuglog("tickets");
const bodies = tickets.map((ticket) => JSON.stringify(ticket));

function create(request) {
  return entityTag(encode(decode(bodies[request])));
}

function decode(body) {
  return _.defaults(JSON.parse(body), { state: "open", labels: [] });
}

function encode(value) {
  return JSON.stringify(value);
}

function entityTag(text) {
  return createHash("sha1").update(text).digest("base64");
}

function list(request) {
  return encode(summarise(page(request, 40)));
}

function summarise(found) {
  return _.orderBy(found, ["state", "opened"]).map((ticket) => _.pick(ticket, ["id", "title", "state"]));
}

function filter(request) {
  const { where } = parseQuery(`where[state]=open&where[hours][above]=${request % 40}&sort[]=id&sort[]=title&page=2`);
  return page(request, 100).filter((ticket) => ticket.state === where.state && ticket.hours > where.hours.above);
}

function parseQuery(query) {
  return qs.parse(query);
}

function notify(request) {
  return page(request, 20).map((ticket) => mentions(ticket.body));
}

function mentions(body) {
  return body.match(/@[a-z]+/g);
}

function findDuplicate(request) {
  return Math.min(...page(request + 1, 10).map((other) => editDistance(tickets[request].title, other.title)));
}

function editDistance(left, right) {
  const row = new Int32Array(right.length + 1);
  for (let j = 0; j < row.length; j++) row[j] = j;
  for (let i = 0; i < left.length; i++) {
    let diagonal = row[0]++;
    for (let j = 1; j < row.length; j++) {
      const replaced = diagonal + (left.charCodeAt(i) === right.charCodeAt(j - 1) ? 0 : 1);
      diagonal = row[j];
      row[j] = Math.min(replaced, row[j] + 1, row[j - 1] + 1);
    }
  }
  return row[right.length];
}

function watchers(request) {
  return recipients(page(request, 60)).length;
}

function recipients(found) {
  const seen = new Set();
  for (const ticket of found) for (const watcher of ticket.watchers) seen.add(watcher);
  return [...seen];
}

function affected(request) {
  return page(request, 20).filter((ticket) => inRange(ticket.version));
}

function inRange(version) {
  return semver.satisfies(version, "^1.4.0 || >=3.2.0 <4");
}

function move(request) {
  return page(request, 10).map((ticket) => transition(ticket, "review"));
}

function transition(ticket, state) {
  debug("moving %d", ticket.id);
  return _.assign(_.clone(ticket), { state });
}

module.exports = { create, list, filter, notify, findDuplicate, watchers, affected, move };
