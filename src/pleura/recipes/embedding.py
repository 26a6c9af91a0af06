"""The `embedding` setting: from a backbone's name, folder or file to a graph that a model keeps."""

import hashlib
import json
import math
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from pleura.cache import Cache
from pleura.errors import PleuraError
from pleura.extras import needing_extra
from pleura.imaging.graphs import MAX_SIDE, Graph
from pleura.outputs import scratch_folder
from pleura.recipes.settings import FROM_MODEL_FILE

DINOV2 = "dinov2"
DINOV2_ON_THE_HUB = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
MAX_BYTES = 800 * 2**20
"""Of a backbone's weights, so that the model that holds them stays within a model file's limit."""
_USUAL_SIDE = 224
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_PREPROCESSOR, _WEIGHTS = "preprocessor_config.json", "model.safetensors"
# `owner/name`, or timm's `architecture.tag`; then any revision.
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*|\w+\.[\w.-]+)(@[\w./-]+)?", re.ASCII)
_FILE_SUFFIXES = (".onnx", ".safetensors", ".pt", ".pth", ".bin", ".ckpt")


class Embedder(BaseModel):
    """A frozen backbone as an ONNX graph, and how a grey picture is prepared for it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    graph: bytes = Field(repr=False)
    source: str = DINOV2
    """`name@commit` on Hugging Face, or the name of a file or folder."""
    open_side: int = _USUAL_SIDE
    """The picture's side, if the graph does not fix it."""
    mean: tuple[float, ...] = (0.0,)
    std: tuple[PositiveFloat, ...] = (1.0,)

    @model_validator(mode="after")
    def _gives_features(self) -> Self:
        if not self.channels:
            raise ValueError("the graph gives no features")
        return self

    @cached_property
    def _session(self) -> Graph:
        return Graph(self.graph)

    @cached_property
    def _input_shape(self) -> tuple[int, int, int, int]:
        found, usual = self._session.input_shape, (1, 3, self.open_side, self.open_side)
        match [size or default for size, default in zip(found, usual, strict=False)]:
            case [1, 1 | 3 as colours, rows, columns] if (
                len(found) == 4 and 0 < rows == columns <= MAX_SIDE
            ):
                return 1, colours, rows, columns
        raise ValueError(f"the graph must take (1, 1 or 3, side, side), up to {MAX_SIDE} a side")

    @property
    def side(self) -> int:
        """Of the square picture that `maps` takes."""
        return self._input_shape[-1]

    @cached_property
    def channels(self) -> int:
        """The number of maps."""
        return len(self.maps(np.zeros((self.side, self.side), np.float32)))

    @cached_property
    def digest(self) -> str:
        """A short hash of all that decides the maps."""
        digest = hashlib.sha256(self.graph)
        digest.update(repr((self.side, self.mean, self.std)).encode())
        return digest.hexdigest()[:16]

    def maps(self, picture: NDArray[np.float32]) -> NDArray[np.float32]:
        """(channels, patches, patches), for a picture in [0, 1] of `side` pixels."""
        mean, std = (np.array(one, np.float32)[:, None, None] for one in (self.mean, self.std))
        standardised = ((picture - mean) / std)[: self._input_shape[1]]
        output = self._session.run(np.broadcast_to(standardised, self._input_shape).copy())
        match np.shape(output):
            case (1, _, _, _):
                return output[0]
            case (1, tokens, channels):  # Class and register tokens come before the patches.
                side = math.isqrt(tokens)
                return output[0, tokens - side**2 :].T.reshape(channels, side, side)
            case (1, _):
                return output[0, :, None, None]
        raise ValueError("the graph's first output must be maps, tokens or a vector")


def _validate(value: object, info: ValidationInfo) -> Embedder | str | None:
    if value is None or isinstance(value, Embedder):
        return value
    if isinstance(value, bytes | dict):  # Released model files hold the bare graph.
        return Embedder.model_validate({"graph": value} if isinstance(value, bytes) else value)
    choices = f"none, {DINOV2}, a name on Hugging Face, a folder or a file"
    if info.context == FROM_MODEL_FILE or not isinstance(value, str | os.PathLike):
        raise ValueError(f"must be {choices}")
    text = os.fspath(value)
    if text.lower() in ("none", DINOV2):
        return None if text.lower() == "none" else DINOV2
    path = os.path.expanduser(text)  # noqa: PTH111
    if os.path.exists(path):  # noqa: PTH110
        return path
    if not _HUB_NAME.fullmatch(text) or text.lower().endswith(_FILE_SUFFIXES):
        raise ValueError(f"{text} is not {choices}")
    return text


def _serialise(value: Embedder | str | None, info: SerializationInfo) -> object:
    """The graph itself for a model file, so that it predicts offline on the core install."""
    if not isinstance(value, Embedder):
        return value or ("none" if info.mode_is_json() else None)
    return f"{value.source} sha256:{value.digest}" if info.mode_is_json() else value.model_dump()


Embedding = Annotated[
    Embedder | str | None,
    PlainValidator(_validate),
    PlainSerializer(_serialise),
    Field(
        description=f"A pretrained backbone: none; {DINOV2}; NAME or NAME@REVISION on Hugging "
        "Face or in timm; a folder that holds one; or FILE.onnx."
    ),
]


def fetch_embedder(wanted: Embedder | str | None) -> Embedder | None:
    """The backbone that the setting names, downloaded and converted if need be."""
    if not isinstance(wanted, str):
        return wanted
    with _reported(wanted):
        if wanted == DINOV2 or not os.path.exists(wanted):  # noqa: PTH110
            return _from_hub(wanted)
        path = Path(wanted).absolute()
        if path.suffix.lower() == ".onnx":
            return _from_onnx(path)
        return _converted(path, path.name)


@contextmanager
def _reported(wanted: str) -> Iterator[None]:
    try:
        with needing_extra("deep", f"The embedding {wanted!r}"):
            yield
    except PleuraError:
        raise
    except Exception as error:  # Whatever the download, the files or a library raised.
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        cause = cause.removeprefix("Value error, ").strip().partition("\n")[0][:300]
        raise PleuraError(
            f"The embedding {wanted!r} could not be loaded ({cause}). Give a name that can be "
            "reached on huggingface.co, a folder with its files, or one self-contained .onnx file."
        ) from error


def _from_hub(wanted: str) -> Embedder:
    name, _, revision = (DINOV2_ON_THE_HUB if wanted == DINOV2 else wanted).partition("@")
    name = name if "/" in name else f"timm/{name}"

    def download(file: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, file, revision=revision or None))

    if not re.fullmatch("[0-9a-f]{40}", revision):
        revision = download("config.json").parent.name  # Hugging Face's cache names it by commit.
    source = f"{name}@{revision}"
    # Converting takes PyTorch and ten seconds or more.
    cache = Cache("embedder", source, wanted == DINOV2)
    if stored := cache.load("embedder"):
        graph = stored.pop("graph").tobytes()
        return Embedder(graph=graph, **{key: array.tolist() for key, array in stored.items()})
    if wanted == DINOV2:
        embedder = _converted(download(_WEIGHTS), source)
    else:
        if not _is_timm(_read_json(download("config.json"))):
            download(_PREPROCESSOR)
        embedder = _converted(download(_WEIGHTS).parent, source)
    cache.store("embedder", embedder.model_dump() | {"graph": np.frombuffer(embedder.graph, "B")})
    return embedder


def _from_onnx(path: Path) -> Embedder:
    graph, beside = _within_limit(path).read_bytes(), path.with_name(_PREPROCESSOR)
    if beside.is_file():
        return Embedder(graph=graph, source=path.name, **_preprocessing(beside))
    grey = Graph(graph).input_shape[1:2] == (1,)
    return Embedder.model_validate(
        {"graph": graph, "source": path.name} | ({} if grey else _IMAGENET)
    )


def _converted(path: Path, source: str) -> Embedder:
    """From a folder laid out as on Hugging Face, or from the weights of `dinov2`."""
    if not path.is_dir():
        return Embedder(graph=_by_pytorch("dinov2_graph", _within_limit(path)), source=source)
    _within_limit(path / _WEIGHTS)
    if _is_timm(_read_json(path / "config.json")):
        graph, mean, std = _by_pytorch("timm_graph", path)
        return Embedder(graph=graph, source=source, mean=mean, std=std)
    preprocessing = _preprocessing(path / _PREPROCESSOR)
    graph = _by_pytorch("transformers_graph", path, preprocessing["open_side"])
    return Embedder(graph=graph, source=source, **preprocessing)


def _by_pytorch(function: str, *arguments: object) -> Any:
    """In another process if PyTorch is not loaded yet, since it would keep 1 GB until the end."""
    if "torch" in sys.modules:
        return _call(function, *arguments)
    # Unlike the standard library's, this pool does not run the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    # If this process is stopped, the other must end too. So it has a timeout, and hands its result
    # over in a file, since it would wait for ever to put one so large into a pipe.
    with scratch_folder() as folder, ProcessPoolExecutor(1, timeout=5) as pool:
        pool.submit(_call_into, folder / "result", function, *arguments).result()
        return pickle.loads((folder / "result").read_bytes())


def _call_into(file: Path, function: str, *arguments: object) -> None:
    file.write_bytes(pickle.dumps(_call(function, *arguments)))


def _call(function: str, *arguments: object) -> Any:
    from pleura.networks import embeddings

    return getattr(embeddings, function)(*arguments)


def _preprocessing(path: Path) -> dict[str, Any]:
    """An `Embedder`'s fields from a Hugging Face image processor's, which takes 0 to 255."""
    config = _read_json(path)
    cropped = config.get("do_center_crop", True) and config.get("crop_size")
    size = cropped or config.get("size") or _USUAL_SIDE
    side = size.get("height") or size["shortest_edge"] if isinstance(size, dict) else size
    white = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    normalised = config.get("do_normalize", True)
    mean, std = (config["image_mean"], config["image_std"]) if normalised else (0, 1)
    mean, std = (tuple((np.atleast_1d(one) / white).tolist()) for one in (mean, std))
    return {"open_side": side, "mean": mean, "std": std}


def _is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and "pretrained_cfg" in config


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _within_limit(path: Path) -> Path:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_BYTES // 2**20} MB")
    return path
