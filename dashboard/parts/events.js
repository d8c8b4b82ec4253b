// Numbers the user's presses and clicks, and reports all that the server has not confirmed. See events.py.
const BUTTON = "st-key-press-";
const REPEAT_AFTER = 3000;  // milliseconds

export default function ({ data, setStateValue }) {
  const log = (window.permlabEvents ??= listen());
  const unconfirmed = log.session === data.session ? log.events.filter(({ number }) => number > data.received) : [];
  Object.assign(log, { session: data.session, events: unconfirmed, setStateValue });
}

function listen() {
  const log = { count: 0 };
  // A report is lost if the connection breaks, so it is repeated until all its events are confirmed.
  const send = () => {
    clearTimeout(log.timer);
    if (!log.events.length) return;
    log.timer = setTimeout(send, REPEAT_AFTER);
    log.setStateValue("report", { session: log.session, events: [...log.events] });
  };
  const report = (target, value) => {
    log.events.push({ number: ++log.count, target, value });
    send();
  };
  // This listener captures the click, so that Streamlit's own button does not report it too.
  window.addEventListener("click", (click) => {
    const holder = click.target.closest?.("button:enabled")?.closest(`[class*="${BUTTON}"]`);
    const target = holder && [...holder.classList].find((name) => name.startsWith(BUTTON)).replace("st-key-", "");
    const isImpatient = target === log.lastClicked && log.events.some((event) => event.target === target);
    log.lastClicked = target;
    if (!target) return;
    click.stopPropagation();
    // The second half of a double click is dropped too if another button has meanwhile come under the pointer.
    if (target.endsWith("-repeats") || !(click.detail > 1 || isImpatient)) report(target, null);
  }, { capture: true });
  window.addEventListener("permlab-click", ({ detail }) => report(detail.target, detail.value));
  document.documentElement.dataset.listening = "";  // style.css hides the buttons until now
  return log;
}
