// Playwright reports neither close codes nor a way to reach a page's sockets, so each page tracks its own.
(() => {
  const open = new Set();
  const dropped = new WeakSet();
  const report = console.debug.bind(console);
  let leaving = false;
  addEventListener("pagehide", () => (leaving = true));

  const close = WebSocket.prototype.close;
  WebSocket.prototype.close = new Proxy(close, {
    apply(method, socket, args) {
      open.delete(socket);
      return Reflect.apply(method, socket, args);
    },
  });

  window.WebSocket = new Proxy(WebSocket, {
    construct(target, args, subclass) {
      const socket = Reflect.construct(target, args, subclass);
      socket.addEventListener("open", () => open.add(socket));
      socket.addEventListener("close", (event) => {
        if (!event.isTrusted) return;
        if (dropped.has(socket)) {
          // A page tells a lost connection from a goodbye by this code.
          event.stopImmediatePropagation();
          socket.dispatchEvent(new CloseEvent("close", { code: 1006, wasClean: false }));
        } else if (open.delete(socket) && !leaving && [1006, 1011].includes(event.code)) {
          report(`[nox-layers] ${socket.url} closed abnormally, with code ${event.code}`);
        }
      });
      return socket;
    },
  });

  Object.defineProperty(window, Symbol.for("nox-layers.drop"), {
    async value() {
      const sockets = [...open].filter((socket) => socket.readyState === WebSocket.OPEN);
      const closing = sockets.map((socket) => {
        dropped.add(socket);
        socket.close();
        return new Promise((done) => socket.addEventListener("close", done));
      });
      return (await Promise.all(closing)).length;
    },
  });
})();
