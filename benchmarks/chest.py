"""Accuracy, steadiness, maps and refusals of the built-in chest models.

    python -m benchmarks.chest DATA [--part validation] [--only findings steadiness ...]

The alterations share no code with the training augmentation. Each takes an 8-bit grey film and a
random generator, and gives another film.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont
from scipy.stats import rankdata

import pleura
from pleura.features.structure import MAP_SIDE
from pleura.imaging.chest_encoder import FINDINGS
from pleura.imaging.lung_masks import dice, resize_mask
from pleura.imaging.segmenter import built_in_segmenter
from pleura.models.model import built_in_models
from pleura.models.saliency import consult
from pleura.networks.chest_training import read_boxes, read_table


def borders(film, random):
    widths = (random.uniform(0.03, 0.25, (2, 2)) * np.array(film.shape)[:, None]).astype(int)
    return np.pad(film, widths, constant_values=random.choice([0, 255]))


def lettering(film, random):
    picture, (rows, columns) = Image.fromarray(film), film.shape
    write = partial(ImageDraw.Draw(picture).text, fill=255)
    small, large = (ImageFont.load_default(rows / lines) for lines in (28, 11))
    write((0.02 * columns, 0.01 * rows), "SYNTHETIC^NAME\n2020-01-31 09:41", font=small)
    write((random.uniform(0.75, 0.9) * columns, random.uniform(0, 0.15) * rows), "L", font=large)
    write((0.03 * columns, random.uniform(0.8, 0.93) * rows), "PORTABLE ERECT 110 kVp", font=small)
    return np.asarray(picture)


def crop(film, random):
    """A tenth of the height and of the width, shared at random between the edges."""
    (top, left), (rows, columns) = random.uniform(0, 0.1, 2) * film.shape, film.shape
    return film[int(top) : int(top + 0.9 * rows), int(left) : int(left + 0.9 * columns)]


def tilt(film, random):
    return np.asarray(Image.fromarray(film).rotate(random.choice([-7, 7]), Image.BICUBIC))


def gamma(film, random):
    return (255 * (film / 255) ** random.choice([0.6, 1.6])).round().astype(np.uint8)


def shrink_and_jpeg(film, random):
    picture = Image.fromarray(film)
    picture.thumbnail((int(random.integers(180, 225)),) * 2)
    return _compressed(picture, 50)


def viewer_window(film, random):
    """A screenshot with menus, a list of studies and thumbnails, of which the film is a part."""
    screen, picture = (
        Image.new("L", (1366, 768), int(random.choice([45, 235]))),
        Image.fromarray(film),
    )
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 1366, 28), 200)
    draw.text((8, 6), "File    Edit    View    Tools    Window    Help", 0, font_size=14)
    draw.rectangle((190, 80, 1100, 740), 0)
    for index in range(24):
        draw.rounded_rectangle((10 + 44 * index, 36, 44 + 44 * index, 70), 5, 90 + 5 * index)
        draw.text((1115, 90 + 26 * index), f"Study {index}   CR CHEST PA", 128, font_size=15)
    for index in range(3):
        screen.paste(picture.resize((130, 130)), (25, 95 + 150 * index))
    scale = random.uniform(380, 640) / max(film.shape)
    shown = picture.resize([round(side * scale) for side in picture.size])
    corner = np.array([190, 80]) + random.uniform(0, 1, 2) * np.subtract((910, 660), shown.size)
    screen.paste(shown, corner.astype(int).tolist())
    draw.text((200, 700), "W 4096  L 2048\nZoom 43%", 255, font_size=14)
    return np.asarray(screen)


def phone_photo(film, random):
    """The film on a light box, seen at a slant, with glare, a tint, blur and noise."""
    (rows, columns), size = film.shape, (900, 1200)
    lit = np.pad(film / 255, rows // 14, constant_values=0.95).astype(np.float32)
    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    reach = np.array([columns, rows]) / max(rows, columns) * random.uniform(620, 820)
    seen = (corners - 0.5 + random.uniform(-0.07, 0.07, (4, 2))) * reach + np.divide(size, 2)
    view = cv2.getPerspectiveTransform(np.float32(corners * lit.shape[::-1]), np.float32(seen))
    photo = cv2.warpPerspective(lit, view, size, borderValue=random.uniform(0.1, 0.5))
    down, across = np.ogrid[: size[1], : size[0]]
    spot = np.hypot(across - random.uniform(150, 750), down - random.uniform(300, 900))
    photo = 0.07 + 0.85 * photo ** random.uniform(0.8, 1.3) + 0.25 / (1 + (spot / 130) ** 2) ** 2
    photo *= 1 - 0.3 * (np.hypot(across - 450, down - 600) / 750) ** 2
    photo = cv2.GaussianBlur(photo, (0, 0), 1.3) + random.normal(0, 0.015, photo.shape)
    tinted = photo[..., None] * random.uniform([0.75, 0.9, 0.95], [1, 1, 1.1])
    return _compressed(Image.fromarray((255 * tinted.clip(0, 1)).astype(np.uint8)), 70)


def inverted(film, random):
    return 255 - film


def squeezed(film, random):
    return np.asarray(Image.fromarray(film).resize((film.shape[1], int(0.7 * film.shape[0]))))


ALTERATIONS = (
    *(borders, lettering, crop, tilt, gamma, shrink_and_jpeg, viewer_window, phone_photo),
    *(inverted, squeezed),
)


def _compressed(picture, quality):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file).convert("L"))


def picture_of(file, alteration=None):
    """The file, or its altered pixels."""
    if not alteration:
        return file
    film = (255 * pleura.read(file).frames([0])[0]).round().astype(np.uint8)
    return alteration(film, np.random.default_rng(list(Path(file).name.encode())))


def each(work, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def outputs(model, table, alteration=None):
    """A row for each film, with its probabilities, status and answer."""
    if alteration:
        answers = each(lambda file: model.predict(picture_of(file, alteration)), table["file"])
    elif model.name in built_in_models():
        return _by_command(model.name, table)
    else:
        answers = model.predict_each(table["file"].tolist(), progress=False)
    rows = [
        {name: one.probabilities.get(name, np.nan) for name in model.classes}
        | {"status": one.status, "said": str(one.prediction).split(";")}
        for one in answers
    ]
    return pd.DataFrame(rows, table.index)


def _by_command(name, table):
    with tempfile.TemporaryDirectory() as folder:
        listing, answers = Path(folder, "films.csv"), Path(folder, "answers.csv")
        table["file"].rename("path").to_csv(listing, index=False)
        command = [sys.executable, "-m", "pleura", "predict", name, listing, "-o", answers]
        subprocess.run(command, capture_output=True, check=False)
        found = pd.read_csv(answers, dtype={"prediction": str}).set_index(table.index)
    found = found.rename(columns=lambda column: column.removeprefix("p_"))
    return found.assign(said=found["prediction"].fillna("").str.split(";"))


def guessed(found, names):
    """A refused film scores as the median film."""
    return found[names].fillna(found[names].median().fillna(0.5))


def mean_auc(table, found, names, rows=slice(None)):
    """From ranks, since scikit-learn's checks would take most of a bootstrap's time."""
    truth, scores = table[names].to_numpy(bool)[rows], found[names].to_numpy()[rows]
    cases = truth.sum(axis=0)
    wins = (rankdata(scores, axis=0) * truth).sum(axis=0) - cases * (cases + 1) / 2
    return np.mean(wins / (cases * (len(truth) - cases)))


def with_interval(table, found, names):
    """The mean AUC, and its 95% confidence interval by cluster bootstrap over patients."""
    random, patients = np.random.default_rng(0), list(table.groupby("subject").indices.values())
    truth, scores = table[names].to_numpy(int), []
    for _ in range(300):
        rows = np.concatenate([patients[i] for i in random.choice(len(patients), len(patients))])
        if np.ptp(truth[rows], axis=0).all():
            scores.append(mean_auc(table, found, names, rows))
    low, high = np.percentile(scores, [2.5, 97.5])
    return f"{mean_auc(table, found, names):.3f} ({low:.3f} to {high:.3f})"


class Measures:
    """Each method yields the lines of one section."""

    def __init__(self, data, part, sample):
        self.data, self.sample, self.model = data, sample, pleura.load_model("xray-chest")
        self.nih, self.tbx = (
            self._table(name).query(f"part == {part!r}") for name in ("cxr-nih", "cxr-tbx11k")
        )
        self.children, self.indiana = self._table("cxr-pneumonia"), self._table("cxr-indiana")
        self.nlm = self._table("cxr-multi").query("source in ('shenzhen', 'montgomery')")

    def _table(self, name):
        table = read_table(self.data, name)
        return table.assign(
            abnormal=table["label"] != "normal", tuberculosis=table["label"] == "tuberculosis"
        )

    def _some(self, table):
        return table.sample(min(self.sample, len(table)), random_state=0)

    def findings(self):
        tasks = {
            "NIH, findings": (self.nih, _common(self.nih, FINDINGS[2:], 1)),
            "NIH, abnormal": (self.nih, ["abnormal"]),
            "Indiana, findings": (self.indiana, _common(self.indiana, FINDINGS[2:], 10)),
            "Indiana, abnormal": (self.indiana, ["abnormal"]),
            "Shenzhen and Montgomery, tuberculosis": (self.nlm, ["tuberculosis"]),
        }
        for title, (table, names) in tasks.items():
            answers = outputs(self.model, table)
            found = guessed(answers, names)
            yield f"{title}, {len(table)} films: {with_interval(table, found, names)}"
            wrongly = _sure(table, answers, names)[1].any(axis=1)
            yield f"  {_statuses(answers)}; ok and wrong {wrongly.mean():.1%}"
            if len(names) == 1:
                said, ill = answers["said"].map(lambda one, n=names[0]: n in one), table[names[0]]
                yield (
                    f"  sensitivity {said[ill].mean():.2f}, specificity {1 - said[~ill].mean():.2f}"
                    f"; ok for {(answers['status'][~ill] == 'ok').mean():.1%} of the films without "
                    f"it, and ok and wrong for {(wrongly[ill]).mean():.1%} of those with it"
                )
            for name in names if len(names) > 1 else ():
                yield f"  {name}, {table[name].sum()} cases: {with_interval(table, found, [name])}"
            groups = table.filter(["source", "sex", "view", "age"])
            if "age" in groups:
                groups["age"] = pd.cut(groups["age"], [0, 39, 59, 120])
            for column in groups.columns[groups.nunique() > 1]:
                for value, group in table.groupby(groups[column], observed=True):
                    if common := _common(group, names, 5):
                        score = with_interval(group, found.loc[group.index], common)
                        counts = f"{len(group)} films, {len(common)} findings"
                        yield f"  {column} {value}, {counts}: {score}"

    def steadiness(self):
        """The children's model is trained again without the films that test it."""
        children = self.children.assign(
            path=self.children["file"], pneumonia=self.children["abnormal"]
        )
        training = children["part"] == "training"
        twin = pleura.train(children[training], settings={"ages": "0-12"}, stress=0, progress=False)
        adults = self._some(self.nih)
        for title, model, table, names in (
            ("xray-chest", self.model, adults, _common(adults, ["abnormal", *FINDINGS[2:]], 5)),
            ("xray-pneumonia", twin, self._some(children[~training]), ["pneumonia"]),
        ):
            plain = outputs(model, table)
            before, (right, _) = (
                mean_auc(table, guessed(plain, names), names),
                _sure(table, plain, names),
            )
            yield f"{title}, {len(table)} films: AUC {before:.3f}; {_statuses(plain)}"
            for alteration in ALTERATIONS:
                found = outputs(model, table, alteration)
                change = mean_auc(table, guessed(found, names), names) - before
                flipped = (right & _sure(table, found, names)[1]).any(axis=1).mean()
                yield (
                    f"  {alteration.__name__}: {change:+.3f}; {_statuses(found)}; "
                    f"from ok and right to ok and wrong {flipped:.1%}"
                )

    def pointing(self):
        def hit(item):
            (file, finding), box = item
            _, shown = consult(self.model, file, finding=finding)
            if shown is None:
                return False
            y, x = (np.argwhere(shown.evidence == shown.evidence.max())[0] + 0.5) / MAP_SIDE
            return ((x - box.x).between(0, box.w) & (y - box.y).between(0, box.h)).any()

        for name, table in (("cxr-nih", self.nih), ("cxr-tbx11k", self.tbx)):
            boxes = read_boxes(self.data, name)
            groups = list(boxes[boxes["file"].isin(table["file"])].groupby(["file", "finding"]))
            hits = pd.Series(each(hit, groups), [finding for (_, finding), _ in groups])
            yield f"{name}: the peak is in the box for {hits.mean():.1%} of {len(hits)} findings"
            for finding, some in hits.groupby(level=0):
                yield f"  {finding}: {some.sum()} of {len(some)}"

    def refusals(self):
        others = {
            name: self._some(self._table(name)) for name in ("not-frontal-chest", "ct", "lus")
        }
        films = {"Indiana": self.indiana, "Shenzhen and Montgomery": self.nlm, "NIH": self.nih}
        films |= {"TBX11K": self.tbx, "children": self._some(self.children)}
        for model in (self.model, pleura.load_model("xray-pneumonia")):
            yield model.name
            for name, table in (others | films).items():
                yield f"  {name}, {len(table)}: {_statuses(outputs(model, table))}"

    def own_sets(self):
        """`auto` as a user would train it."""
        table = self.nlm.assign(path=self.nlm["file"]).filter(
            ["path", "label", "subject", "source"]
        )
        shenzhen, montgomery = (table[table["source"] == s] for s in ("shenzhen", "montgomery"))
        for title, data, test in (
            ("Shenzhen, cross-validation", shenzhen, None),
            ("Shenzhen to Montgomery", shenzhen, montgomery),
            ("cxr-pneumonia, cross-validation", self.data / "cxr-pneumonia", None),
        ):
            metrics = pleura.evaluate(data, test=test, stress=0, progress=False).metrics
            auc = "{value:.3f} ({low:.3f} to {high:.3f})".format(**metrics["scan"]["auc"])
            yield f"{title}: {auc}; refused {metrics['would_refuse']} of {metrics['scan']['count']}"

    def lungs(self):
        """Dice of `pleura.segment`, and of the U-Net alone."""
        table = self._table("cxr-masks").query("part != 'training' and attribution_only == 'yes'")
        for placing in (None, tilt, _on_a_screen):
            scores = []
            for file, mask in self._some(table)[["file", "mask"]].to_numpy():
                film = np.asarray(Image.open(file).convert("L"))
                truth = resize_mask(
                    np.asarray(Image.open(self.data / "cxr-masks" / mask)), *film.shape
                )
                if placing:
                    film = placing(film, np.random.default_rng(0))
                    lungs = [
                        placing(255 * (truth == v).view(np.uint8), np.random.default_rng(0))
                        for v in (1, 2)
                    ]
                    truth = ((lungs[0] > 127) + 2 * (lungs[1] > 127)).astype(np.uint8)
                alone = built_in_segmenter().segment(film / np.float32(255))[0]
                try:
                    ours = pleura.segment(film)
                except pleura.PleuraError:
                    ours = np.zeros_like(truth)
                scores.append([np.mean(dice(found, truth)) for found in (ours, alone)])
            ours, alone = np.mean(scores, axis=0)
            name = placing.__name__.strip("_") if placing else "as they are"
            yield f"{name}, {len(scores)} films: Dice {ours:.3f}; the U-Net alone {alone:.3f}"


def _on_a_screen(film, random):
    """Off centre, on a background that is not flat."""
    rows, columns = film.shape
    screen = random.integers(20, 60, (3 * rows // 2, 5 * columns // 2), np.uint8)
    screen[rows // 8 :, columns // 4 :][:rows, :columns] = film
    return screen


def _common(table, names, least):
    return [name for name in names if least <= table[name].sum() <= len(table) - least]


def _statuses(found):
    shares = found["status"].value_counts(normalize=True)
    return ", ".join(f"{status} {share:.1%}" for status, share in shares.items())


def _sure(table, found, names):
    """For each film and finding, whether an answer with the status ok is right, and is wrong."""
    said = np.array([[name in answer for name in names] for answer in found["said"]])
    ok, right = (found["status"] == "ok").to_numpy()[:, None], said == table[names].to_numpy(bool)
    return ok & right, ok & ~right


def main():
    sections = [name for name in vars(Measures) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["test", "validation"], default="test")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--sample", type=int, default=600, help="the most films of a slow section")
    options = parser.parse_args()
    measures = Measures(options.data.resolve(), options.part, options.sample)
    for section in options.only:
        print(f"\n## {section}", *getattr(measures, section)(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
