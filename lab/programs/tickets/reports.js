const dayjs = require("dayjs");
const _ = require("lodash");
const { seeded, tickets, page } = require("./fixtures");

const euros = new Intl.NumberFormat("de-DE", { style: "currency", currency: "EUR" });
const cacheDisabled = process.env.CACHE_SIZE === "0";
const deadlines = new Map();

function timeline(request) {
  return page(request, 10).map((ticket) => dueDate(ticket));
}

function dueDate(ticket) {
  return dayjs(ticket.opened).add(ticket.hours, "hour").format("YYYY-MM-DD HH:mm");
}

function billing(request) {
  return page(request, 5).map((ticket) => price(ticket.hours * 87.5));
}

function price(amount) {
  return euros.format(amount);
}

function board(request) {
  return _.mapValues(columns(page(request, 60)), (column) => _.sumBy(column, "hours"));
}

function columns(found) {
  return _.groupBy(found, "state");
}

function forecast(request) {
  return simulate(page(request, 20), seeded(request));
}

function simulate(backlog, random) {
  let worst = 0;
  for (let trial = 0; trial < 200; trial++) {
    let hours = 0;
    for (const ticket of backlog) hours += ticket.hours * Math.sqrt(1 + random(300) / 100);
    worst = Math.max(worst, hours);
  }
  return worst;
}

function serviceLevel(request) {
  return deadline(tickets[request]) - _.meanBy(page(request, 100), "opened");
}

function deadline(ticket) {
  if (deadlines.has(ticket.id) && !cacheDisabled) return deadlines.get(ticket.id);
  let time = ticket.opened;
  for (let left = ticket.hours; left > 0; time += 3.6e6) {
    const date = new Date(time);
    if (date.getUTCDay() % 6 && date.getUTCHours() >= 9 && date.getUTCHours() < 17) left--;
  }
  deadlines.set(ticket.id, time);
  return time;
}

module.exports = { timeline, billing, board, forecast, serviceLevel };
