"""A streaming GIF writer, whose memory use does not grow with the video's length."""

from typing import IO, Any

import numpy as np

from npgrad.base.errors import InputError

# A GIF's frame durations are in centiseconds. Viewers lengthen any duration below 2.
MIN_FRAME_CENTISECONDS, MAX_FRAME_CENTISECONDS = 2, 2**16 - 1


class GifWriter:
    """Writes frames to an open `file`, for playback at `fps` frames per second.

    Pillow's own `save` buffers all frames, so Pillow is used here only to encode each one.
    """

    def __init__(self, file: IO[bytes], fps: float) -> None:
        self._file, self._fps = file, fps
        self._frame_count = 0
        self._written_centiseconds = 0
        self._previous_image: Any = None  # the last frame in the file
        self._pending_image: Any = None  # a frame's duration is unknown until the next one

    def add_frame(self, frame: Any) -> None:
        """Add a frame, (height, width) or (height, width, channels)."""
        image = _convert_to_image(frame)
        if self._pending_image is not None:
            image = image.resize(self._pending_image.size)  # all frames take the first one's size
            # A repeated frame extends the duration, and one below the minimum is dropped.
            if (
                image != self._pending_image
                and self._get_pending_duration() >= MIN_FRAME_CENTISECONDS
            ):
                self._write_pending_image(self._get_pending_duration())
        self._pending_image = image
        self._frame_count += 1

    def finish(self) -> None:
        """Write the last frame and the GIF trailer."""
        self._write_pending_image(max(self._get_pending_duration(), MIN_FRAME_CENTISECONDS))
        self._file.write(b";")

    def _get_pending_duration(self) -> int:
        """Return the centiseconds not yet written. Rounding the total avoids cumulative error."""
        return round(100 * self._frame_count / self._fps) - self._written_centiseconds

    def _write_pending_image(self, duration: int) -> None:
        from PIL import GifImagePlugin, ImageChops

        image = self._pending_image
        if self._previous_image is None:
            chunks = GifImagePlugin.getheader(image.quantize(method=2), info={"loop": 0})[0]
            box = (0, 0, *image.size)
        else:  # encode only the bounding box of the changed pixels
            chunks, box = (
                [],
                ImageChops.difference(image, self._previous_image).getbbox() or (0, 0, 1, 1),
            )
        patch, (left, top, _, _) = image.crop(box).quantize(method=2), box
        for start in range(0, duration, MAX_FRAME_CENTISECONDS):  # split long durations
            milliseconds = 10 * min(duration - start, MAX_FRAME_CENTISECONDS)
            chunks += GifImagePlugin.getdata(
                patch, (left, top), duration=milliseconds, disposal=1, include_color_table=True
            )
        self._file.writelines(chunks)
        self._previous_image, self._written_centiseconds = (
            image,
            self._written_centiseconds + duration,
        )


def _convert_to_image(frame: Any) -> Any:
    try:
        from PIL import Image
    except ImportError as error:
        raise InputError(
            "a video needs Pillow, from the extra `plot`: pip install pillow"
        ) from error
    if np.ndim(frame) < 2:
        raise InputError("a video needs the render_mode rgb_array; for text, use --render")
    frame = np.asarray(frame)
    if frame.dtype.kind in "fb" and frame.max() <= 1:
        frame = 255 * frame
    return Image.fromarray(frame.astype(np.uint8)).convert("RGB")
