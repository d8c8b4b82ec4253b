// Asks for the next update of a live page once the browser has drawn the last one. See live.py.
const SHORTEST_PERIOD = 500, ASK_AGAIN_AFTER = 5000;  // milliseconds
let newest, askedAt = 0;

const sleep = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const nextFrame = () => (document.hidden ? sleep(50) : new Promise(requestAnimationFrame));
const isDrawing = () => [...document.querySelectorAll(".permlab-chart")].some((plot) => plot.waiting || plot.drawing);

export default function ({ data, parentElement, setTriggerValue }) {
  newest = data;
  askWhenDrawn(() => newest === data && parentElement.isConnected, setTriggerValue);
}

async function askWhenDrawn(isCurrent, setTriggerValue) {
  const arrivedAt = performance.now();
  do await nextFrame(); while (isCurrent() && isDrawing());
  await nextFrame();
  // A rest as long as the drawing leaves half of the browser's time to the user.
  const now = performance.now();
  await sleep(Math.max(Math.min(now - arrivedAt, ASK_AGAIN_AFTER), askedAt + SHORTEST_PERIOD - now));
  while (isCurrent()) {
    askedAt = performance.now();
    setTriggerValue("due", true);
    await sleep(ASK_AGAIN_AFTER);  // a request is lost if the connection breaks
  }
}
