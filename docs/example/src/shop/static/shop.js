const $ = (id) => document.getElementById(id);
const money = (cents) => `€${(cents / 100).toFixed(2)}`;
let socket;
let lastId = 0;
let pause = 100;

function connect() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws`);
  socket.onopen = () => {
    pause = 100;
    showConnection(true);
    request("basket");
  };
  socket.onmessage = ({ data }) => {
    const { result, error } = JSON.parse(data);
    $("problem").textContent = error ?? "";
    if (result?.order) location.assign("/orders");
    else if (result) showBasket(result);
  };
  socket.onclose = () => {
    showConnection(false);
    setTimeout(connect, (pause = Math.min(pause * 2, 5000)));
  };
}

function request(action, product) {
  socket.send(JSON.stringify({ id: ++lastId, action, product }));
}

function showConnection(open) {
  $("connection").textContent = open ? "Connected" : "Reconnecting";
  for (const button of document.querySelectorAll("[data-add], #checkout, #lines button")) button.disabled = !open;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showBasket({ lines, shipping_cents, total_cents }) {
  const rows = lines.map(({ product, name, quantity, cents }) => {
    const remove = { className: "plain", ariaLabel: `Remove ${name}`, onclick: () => request("remove", product) };
    const cells = [element("span", {}, `${quantity} ${name}`), element("span", {}, money(cents))];
    return element("li", { className: "row" }, ...cells, element("button", remove, "✕"));
  });
  $("lines").replaceChildren(...rows);
  $("shipping").textContent = money(shipping_cents);
  $("total").textContent = money(total_cents);
  $("checkout").disabled = !lines.length;
}

for (const button of document.querySelectorAll("[data-add]")) {
  button.onclick = () => request("add", Number(button.dataset.add));
}
$("checkout").onclick = () => request("checkout");
$("ask").onsubmit = async (event) => {
  event.preventDefault();
  $("answer").textContent = "Thinking…";
  const body = JSON.stringify({ question: event.target.question.value });
  const reply = await fetch("/api/assistant", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const { answer, detail } = await reply.json();
  $("answer").textContent = answer ?? (typeof detail === "string" ? detail : "Please ask a shorter question.");
};
connect();
