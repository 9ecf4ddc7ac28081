const yaml = require("js-yaml");
const _ = require("lodash");
const { marked } = require("marked");
const qs = require("qs");
const { tickets, page } = require("./fixtures");

const LAYOUT = "<h1><%- title %></h1><main><%= html %></main>";
const layout = _.template(LAYOUT);
const workflows = tickets.map((ticket) => yaml.dump({ steps: page(ticket.id, 3).map((step) => _.omit(step, "body")) }));

function view(request) {
  return frame(tickets[request].title, renderBody(tickets[request].body));
}

function renderBody(body) {
  return marked.parse(body);
}

function frame(title, html) {
  return layout({ title, html });
}

function paging(request) {
  return [1, 2, 3].map((number) => pageLink(tickets[request], number));
}

function pageLink(ticket, number) {
  return `/tickets?${qs.stringify({ where: { state: ticket.state, title: ticket.title }, sort: ["id"], number })}`;
}

function callback(request) {
  return readForm(`ticket[id]=${request}&ticket[state]=done&user[name]=ka&user[roles][]=admin`).ticket.id;
}

function readForm(form) {
  return qs.parse(form);
}

function workflow(request) {
  return loadWorkflow(workflows[request]).steps.length;
}

function loadWorkflow(source) {
  return yaml.load(source);
}

module.exports = { view, paging, callback, workflow };
