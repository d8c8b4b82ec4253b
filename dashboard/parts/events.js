// Numbers the user's presses and clicks, and reports all that the server has not confirmed. See events.py.
const BUTTON = "st-key-press-";

export default function ({ data, setStateValue }) {
  const log = (window.permlabEvents ??= listen());
  const unconfirmed = log.session === data.session ? log.events.filter(({ number }) => number > data.received) : [];
  Object.assign(log, { session: data.session, events: unconfirmed, setStateValue });
}

function listen() {
  const log = { count: 0 };
  const report = (target, value) => {
    log.events.push({ number: ++log.count, target, value });
    log.setStateValue("report", { session: log.session, events: [...log.events] });
  };
  // This listener captures the click, so that Streamlit's own button does not report it too.
  window.addEventListener("click", (click) => {
    const holder = click.target.closest?.("button:enabled")?.closest(`[class*="${BUTTON}"]`);
    if (!holder) return;
    click.stopPropagation();
    report([...holder.classList].find((name) => name.startsWith(BUTTON)).replace("st-key-", ""), null);
  }, { capture: true });
  window.addEventListener("permlab-click", ({ detail }) => report(detail.target, detail.value));
  document.documentElement.dataset.listening = "";  // style.css hides the buttons until now
  return log;
}
