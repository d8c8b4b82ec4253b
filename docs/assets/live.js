// Gives the frame of each live figure the height that its page reports. See lib/permlab/reports/elements.js.
addEventListener("message", ({ source, data }) => {
  const frame = [...document.querySelectorAll("iframe.live")].find((each) => each.contentWindow === source);
  if (frame && data.permlabHeight) frame.style.height = `${data.permlabHeight + 1}px`;
});
