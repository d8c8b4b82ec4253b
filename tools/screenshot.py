"""Record the README's animation of the live screen: `make screenshot`."""

import io
from pathlib import Path

from PIL import Image
from speed.serving import chromium, serving, training, window

from permlab.runs import jobs
from permlab.training.settings import Settings

ANIMATION = Path(__file__).parents[1] / "docs" / "live.gif"
SCREEN, SIZE = {"width": 1280, "height": 720}, (960, 540)
FRAME_TIME, LAST_FRAME_TIME = 400, 2500  # milliseconds
MOST_FRAMES, COLOURS = 16, 96


def main() -> None:
    shots = []
    with serving() as server, chromium() as browser, training(Settings.of("max", "transformer")) as folder:
        page = window(browser, f"{server.address}/train?run={folder.name}&present=true")
        page.set_viewport_size(SCREEN)  # type: ignore[arg-type]
        page.wait_for_timeout(3000)
        jobs.tell(folder, "play")
        while not page.get_by_text("Finished").count():
            shots.append(page.screenshot())
            page.wait_for_timeout(FRAME_TIME)
        page.wait_for_timeout(3000)
        shots = [*shots[:: 1 + len(shots) // MOST_FRAMES], page.screenshot()]
    pictures = (Image.open(io.BytesIO(shot)).convert("RGB").resize(SIZE, Image.Resampling.LANCZOS) for shot in shots)
    first, *rest = (picture.quantize(COLOURS, dither=Image.Dither.NONE) for picture in pictures)
    times = [FRAME_TIME] * len(rest) + [LAST_FRAME_TIME]
    first.save(ANIMATION, save_all=True, append_images=rest, duration=times, loop=0, optimize=True)


if __name__ == "__main__":
    main()
