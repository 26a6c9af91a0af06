"""`python -m benchmarks.near_duplicates` counts the augmented copies that the audit finds.

Each patient gives one scan, and 100 of those are also saved as an augmented copy.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import pleura
from benchmarks.accuracy import DATA
from pleura.cohorts.cohort import Entry
from pleura.extraction.near_duplicates import Previewer, Seen, find_near_duplicates
from pleura.scans.reader import open_scan
from pleura.scans.scan import Modality

SETS = {
    "cxr-pneumonia": Modality.XRAY,
    "cxr-nih": Modality.XRAY,
    "ct": Modality.CT,
    "lus": Modality.ULTRASOUND,
}
COPIES, MOST_PATIENTS = 100, 1500


def augmented(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Turned by up to 30 degrees, zoomed, shifted, sheared, flipped, brightened and padded."""
    if random.random() < 0.3:
        picture = cv2.resize(picture, (224, 224), interpolation=cv2.INTER_AREA)
    rows, columns = picture.shape
    angle, zoom = random.uniform((-30, 0.85), (30, 1.2))
    warp = cv2.getRotationMatrix2D((columns / 2, rows / 2), angle, zoom)
    warp[:, 2] += random.uniform(-0.1, 0.1, 2) * (columns, rows)
    warp[0] += random.uniform(-0.1, 0.1) * (warp[1] - [0, 0, rows / 2])
    corners = int(random.choice([cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT]))
    picture = cv2.warpAffine(picture, warp, (columns, rows), borderMode=corners)
    picture = np.rot90(picture, random.integers(4))[:, :: random.choice([1, -1])]
    picture = picture ** random.uniform(0.8, 1.25) * random.uniform(0.8, 1.15)
    picture = np.pad(picture, random.choice([0, 0, 30], (2, 2)))
    return (picture.clip(0, 1) * 255).round().astype(np.uint8)


def measure(name: str, folder: Path) -> str:
    patients = {one.group or one.subject: one for one in pleura.load_cohort(DATA / name)}
    entries, random = list(patients.values())[:MOST_PATIENTS], np.random.default_rng(1)
    count = len(entries)
    copied = random.permutation(count)[:COPIES].tolist()
    for number in copied:
        scan, path = pleura.read(entries[number].path), folder / f"{name}-{number}.jpg"
        copy = augmented(scan.frames([scan.frame_count // 2])[0], random)
        cv2.imwrite(str(path), copy, [cv2.IMWRITE_JPEG_QUALITY, 80])
        entries.append(Entry(name=path.name, path=path, subject=path.name))
    previewer, start = Previewer(SETS[name], cached=False), time.process_time()
    seen = [
        Seen(one, str(n), previewer.preview(open_scan(one.content), False))
        for n, one in enumerate(entries)
    ]
    pairs = find_near_duplicates(seen, previewer)
    each = 1000 * (time.process_time() - start) / len(seen)
    origin = [*range(count), *copied]
    right = sum(origin[int(one)] == origin[int(other)] for one, other in pairs)
    return f"| `{name}` | {count} | {right} of {len(copied)} | {len(pairs) - right} | {each:.0f} |"


if __name__ == "__main__":
    print("| Set | Patients | Copies found | Patients joined | ms a scan |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or SETS:
            print(measure(chosen, Path(scratch)), flush=True)
