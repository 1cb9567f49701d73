"""GifWriter's frames, playback speed and incremental output."""

import io

import numpy as np
import pytest
from PIL import Image, ImageSequence

from npgrad.envs.video import GifWriter


def draw_dot(column, width=8):
    image = np.zeros((4, width, 3), np.uint8)
    image[1, column % width] = 255, 0, 0
    return image


def encode_and_decode(images, fps):
    video = GifWriter(file := io.BytesIO(), fps)
    for image in images:
        video.add_frame(image)
    video.finish()
    frames = ImageSequence.Iterator(Image.open(file))
    return [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in frames]


@pytest.mark.parametrize("fps", [0.5, 4, 30, 50, 60, 125, 500])
def test_total_duration_matches_fps(fps):
    durations = [duration for _, duration in encode_and_decode(map(draw_dot, range(120)), fps)]
    assert sum(durations) == pytest.approx(120_000 / fps, abs=20)
    assert min(durations) >= 20


def test_decoded_frames_equal_input_images():
    images = [draw_dot(0), draw_dot(5), 255 - draw_dot(2), draw_dot(0)]
    assert np.array_equal([frame for frame, _ in encode_and_decode(images, 10)], images)


def test_long_duration_is_split_across_frames():
    assert [duration for _, duration in encode_and_decode([draw_dot(0)] * 1000, 1)] == [
        655_350,
        344_650,
    ]


def test_frames_are_resized_to_first_frame():
    assert [frame.shape for frame, _ in encode_and_decode([draw_dot(0), draw_dot(9, 16)], 10)] == [
        (4, 8, 3)
    ] * 2


def test_frames_are_written_incrementally():
    video, sizes = GifWriter(file := io.BytesIO(), 10), []
    for column in range(5):
        video.add_frame(draw_dot(column))
        sizes.append(file.tell())
    assert (np.diff(sizes) > 0).all()
