// A page that is opened from a file may start no Worker, so the search runs in a hidden frame.
if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    #scope;
    #loaded;

    constructor(url) {
      super();
      const frame = Object.assign(document.createElement("iframe"), { hidden: true });
      this.#scope = document.body.appendChild(frame).contentWindow;
      this.#scope.postMessage = (data) => this.dispatchEvent(new MessageEvent("message", { data }));
      this.#loaded = new Promise((onload) => {
        const script = Object.assign(document.createElement("script"), { src: url, onload });
        this.#scope.document.head.append(script);
      });
    }

    async postMessage(data) {
      await this.#loaded;
      this.#scope.dispatchEvent(new MessageEvent("message", { data }));
    }
  };
}
