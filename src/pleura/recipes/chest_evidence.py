"""What the `auto` recipe measures on a frontal chest film: the chest alone, in a standard frame."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from pleura.features import structure
from pleura.features.structure import MAP_SIDE, SIDE, Grid, spread_over_cells
from pleura.imaging import chest_encoder, thorax
from pleura.imaging.chest_encoder import FINDINGS, ChestEncoder, Encoding
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import BUILT_IN
from pleura.imaging.thorax import ThoraxLocator
from pleura.learning.predictors import Contributions
from pleura.recipes.embedding import Embedder
from pleura.recipes.recipe import View
from pleura.recipes.settings import FROM_MODEL_FILE
from pleura.scans.scan import Picture, Scan
from pleura.uncertainty.chest_checks import ChestChecks

BY_REFERENCE = "by reference"
"""The serialisation context of a built-in model, which need not hold the networks again."""
_TEXTURE_GRID, _EMBEDDING_GRID = Grid(8, 8), Grid(2, 2)
_GRAPHS = ("locator", "encoder")
_ZONES = [f"r{row}c{column}" for row in (1, 2, 3) for column in (1, 2)]


@dataclass(frozen=True)
class ChestNetworks:
    """The thorax locator and the chest encoder, as ONNX graphs. Bad ones raise `ValueError`."""

    locator: bytes
    encoder: bytes

    def __repr__(self) -> str:
        return f"sha256:{self.digest}"

    @cached_property
    def digest(self) -> str:
        """A short hash of both graphs."""
        return hashlib.sha256(self.locator + self.encoder).hexdigest()[:16]

    @cached_property
    def _networks(self) -> tuple[ThoraxLocator, ChestEncoder]:
        return ThoraxLocator(self.locator), ChestEncoder(self.encoder)

    @property
    def channels(self) -> int:
        """The encoder's maps of general features."""
        return self._networks[1].channels

    def tried(self) -> Self:
        """Run on a blank picture, so that foreign graphs fail now and not on a patient's film."""
        (locator, encoder), blank = self._networks, np.zeros((8, 8), np.float32)
        encoder.encode(locator.locate(blank).frame)
        return self

    def __reduce__(self) -> tuple[type, tuple[bytes, bytes]]:
        return type(self), (self.locator, self.encoder)

    def view(self, scan: Scan) -> "ChestView":
        """The film's chest in the standard frame, with what the encoder sees there."""
        (locator, encoder), number = self._networks, scan.frame_count // 2
        (film,) = scan.frames([number])
        found = locator.locate(film)
        encoding = encoder.encode(found.frame)
        frontal = chest_encoder.is_frontal_chest(found, encoding)
        checks = ChestChecks(frontal, encoding.child)
        greys = (0.55 + found.frame / 5).clip(0, 1)
        return ChestView(
            [number],
            greys[None],
            descriptor=np.array(checks, np.float32),
            checks=checks,
            thorax=found,
            encoding=encoding,
        )


@dataclass(frozen=True, kw_only=True)
class ChestView(View):
    """Its one frame is the standard frame."""

    thorax: thorax.Thorax
    encoding: Encoding
    checks: ChestChecks


@cache
def built_in_networks() -> ChestNetworks:
    """The networks that ship with Pleura."""
    return ChestNetworks(*(one.BUILT_IN_FILE.read_bytes() for one in (thorax, chest_encoder)))


@dataclass(frozen=True)
class ChestEvidence:
    """Features are named `source.family.map.cell`."""

    networks: ChestNetworks
    embedder: Embedder | None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """In the order of `measure`'s columns."""
        channels = range(self.networks.channels)
        names = [f"encoder.zones.{channel}.{zone}" for zone in _ZONES for channel in channels]
        names += [f"encoder.peaks.{channel}.all" for channel in channels]
        names += [f"findings.logits.{finding}.all" for finding in FINDINGS]
        names += [f"lungs.{name}" for name in structure.structure_names(_TEXTURE_GRID)]
        for channel in range(self.embedder.channels if self.embedder else 0):
            names += [f"embedding.patches.{channel}.{cell}" for cell in _EMBEDDING_GRID.names]
        return tuple(names)

    @cached_property
    def edges(self) -> NDArray[np.intp]:
        """The features by which a film is found to be unlike the training films."""
        return np.flatnonzero(np.char.startswith(self.names, "encoder.zones"))

    def measure(self, view: ChestView) -> NDArray[np.float32]:
        """One row of features."""
        (frame,) = view.frames
        texture = structure.structure(resize(frame, SIDE, SIDE), _TEXTURE_GRID)
        parts = [view.encoding.embedding, texture]
        if self.embedder:
            side = self.embedder.side
            parts.append(_EMBEDDING_GRID.means(self.embedder.maps(resize(frame, side, side))))
        return np.concatenate(parts, axis=None, dtype=np.float32)[None]

    def saliency(self, view: ChestView, contributions: Contributions) -> Picture:
        """Over the whole film. A finding's logit lies where the encoder's map of it peaks.

        The map shows where a finding is likeliest even if it is absent, so it goes by the slope.
        """
        slopes = contributions.features if contributions.slopes is None else contributions.slopes
        logits = np.char.startswith(self.names, "findings.")
        places = np.exp(view.encoding.maps - view.encoding.logits[:, None, None])
        found = np.tensordot(slopes[logits], places / places[0].size, 1).astype(np.float32)
        evidence = resize(found, MAP_SIDE, MAP_SIDE) * (found.size / MAP_SIDE**2)
        placed = np.isfinite(self._places[:, 0])
        evidence += spread_over_cells(self._places[placed], contributions.features[placed])
        evidence *= resize(thorax.chest_window()[0], MAP_SIDE, MAP_SIDE)
        return resize(view.thorax.on_picture(evidence, (4 * MAP_SIDE,) * 2), MAP_SIDE, MAP_SIDE)

    @cached_property
    def words(self) -> dict[str, str]:
        """Each feature as an explanation names it."""
        words = {}
        for name, (down, across, *_) in zip(self.names, self._places.tolist(), strict=True):
            source, family, detail, _ = name.split(".", 3)
            if source == "findings":
                finding = detail.replace("abnormal", "any abnormality").replace("_", " ")
                words[name] = f"signs of {finding}"
            elif family == "peaks":
                words[name] = "the most striking spots in the chest"
            else:
                level = ("upper", "middle", "lower")[int(3 * down)]
                what = "texture" if source == "lungs" else "appearance"
                words[name] = (
                    f"the {what} of the {level} {'right' if across < 0.5 else 'left'} lung"
                )
        return words

    @cached_property
    def _places(self) -> NDArray[np.float64]:
        """NaN for what is pooled over the whole chest."""
        grids = {"encoder": Grid(3, 2), "lungs": _TEXTURE_GRID, "embedding": _EMBEDDING_GRID}

        @cache
        def place(source: str, coarse: bool, cell: str) -> tuple[float, ...]:
            if cell == "all":
                return (np.nan,) * 4
            return (grids[source].halved if coarse else grids[source]).place(cell)

        parts = (name.split(".") for name in self.names)
        return np.array(
            [place(first, "mottle" in family, cell) for first, family, *_, cell in parts]
        )


chest_evidence_for = lru_cache(maxsize=4)(ChestEvidence)


def _validate(value: object, info: ValidationInfo) -> ChestNetworks | None:
    if value is None or isinstance(value, ChestNetworks):
        return value
    if isinstance(value, dict) and value == {BUILT_IN: built_in_networks().digest}:
        return built_in_networks()
    if isinstance(value, dict) and {type(value.get(key)) for key in _GRAPHS} == {bytes}:
        networks = ChestNetworks(*(value[key] for key in _GRAPHS))
        return built_in_networks() if networks == built_in_networks() else networks.tried()
    if info.context == FROM_MODEL_FILE or str(value).lower() not in ("none", BUILT_IN):
        raise ValueError(f"must be {BUILT_IN} or none")
    return built_in_networks() if str(value).lower() == BUILT_IN else None


def _serialise(value: ChestNetworks | None, info: SerializationInfo) -> object:
    """The graphs themselves for a model file, so that it never depends on a later release's."""
    if info.mode_is_json():
        return (
            "none" if value is None else BUILT_IN if value == built_in_networks() else repr(value)
        )
    if value and info.context == BY_REFERENCE:
        return {BUILT_IN: value.digest}
    return value and {key: getattr(value, key) for key in _GRAPHS}


Chest = Annotated[
    ChestNetworks | None,
    PlainValidator(_validate),
    PlainSerializer(_serialise),
    Field(
        validate_default=True,
        description=f"For frontal chest films: {BUILT_IN}, to find the chest and read it with "
        "Pleura's chest encoder; or none, to measure the picture as it is.",
    ),
]
