// Connects the interactive permutohedron to the page. See explorer.py.
export default function ({ data, parentElement }) {
  connect(parentElement.querySelector(".permlab-explorer"), Explorer, data, () => withHistory(data));
}

function withHistory({ picture, identity }) {
  const history = window.permlabHistory?.identity === identity ? window.permlabHistory.frames : [];
  const panels = picture.panels.map(({ title, frames }, index) => {
    const byStep = new Map([...(history[index] ?? []), ...frames].map((frame) => [frame.step, frame]));
    return { title, frames: [...byStep.values()].sort((a, b) => a.step - b.step) };
  });
  return { ...picture, panels };
}
