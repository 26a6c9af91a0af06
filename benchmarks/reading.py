"""Five frames from a clip, against decoding all of it with OpenCV or pydicom."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

from benchmarks.timing import Comparison, best_times
from pleura.imaging.frame_choice import equal_intervals
from pleura.scans.reader import read

ROWS, COLUMNS = 360, 480


def compare() -> Iterator[Comparison]:
    # Late, to keep them out of the memory figures.
    from pydicom import dcmread

    from benchmarks.peers import clip_frames

    opencv = "OpenCV, whole clip, one thread", clip_frames
    pydicom = "pydicom, whole pixel_array", lambda path: dcmread(path).pixel_array
    for kind, write, (peer, whole) in (
        ("H.264 clip", _write_clip, opencv),
        ("uncompressed DICOM cine", partial(_write_cine, jpeg=False), pydicom),
        ("JPEG DICOM cine", partial(_write_cine, jpeg=True), pydicom),
    ):
        with tempfile.TemporaryDirectory() as folder:
            short, long = (write(Path(folder), count) for count in (150, 1500))
            times = best_times(partial(_five_frames, long), partial(whole, long), rounds=3)
            yield Comparison(f"5 frames of a 1,500-frame {kind}", peer, *times, 2)
            yield Comparison(
                f"Peak memory, 5 frames of a 1,500-frame {kind}",
                "Pleura, 5 frames of 150",
                _peak_megabytes(long),
                _peak_megabytes(short),
                at_most=1.1,
                unit="MB",
            )


def _pictures(count: int) -> Iterator[np.ndarray]:
    """Speckle that slides to and fro under fresh noise."""
    random = np.random.default_rng(0)
    speckle = random.rayleigh(40, (ROWS // 4, COLUMNS // 6)).clip(0, 200).astype(np.uint8)
    speckle = speckle.repeat(4, axis=0).repeat(6, axis=1)
    for number in range(count):
        picture = np.roll(speckle, round(12 * np.sin(number / 8)), axis=1)
        yield picture + random.integers(0, 10, picture.shape, np.uint8)


def _write_clip(folder: Path, count: int) -> Path:
    """With x264's default distance between key frames."""
    path = folder / f"{count}.mp4"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = ROWS, COLUMNS, "yuv420p"
        for picture in _pictures(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())
    return path


def _write_cine(folder: Path, count: int, *, jpeg: bool) -> Path:
    import cv2
    from pydicom import Dataset, encaps, uid

    pictures = np.stack(list(_pictures(count)))
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
    dataset.set_pixel_data(pictures, "MONOCHROME2", 8)
    if jpeg:
        encoded = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pictures]
        dataset.PixelData = encaps.encapsulate(encoded)
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    path = folder / f"{count}.dcm"
    dataset.save_as(path, enforce_file_format=True)
    return path


def _five_frames(path: Path) -> object:
    scan = read(path)
    return scan.frames(equal_intervals(scan.frame_count, 5))


def _peak_megabytes(path: Path) -> float:
    command = [sys.executable, "-m", "benchmarks.reading", str(path)]
    return float(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


def _own_peak_megabytes() -> float:
    if sys.platform == "linux":  # There, getrusage would count the parent's peak too.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Bytes, on macOS.


if __name__ == "__main__":
    _five_frames(Path(sys.argv[1]))
    print(_own_peak_megabytes())
