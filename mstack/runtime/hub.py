"""Loading pretrained models, from a folder, the local cache or the Hugging Face hub."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mstack.errors import ConfigError, MStackError, ProviderError
from mstack.hashing import hashed
from mstack.runtime.clock import setup
from mstack.runtime.imports import collector_paused
from mstack.runtime.speedups import quickened

log = logging.getLogger("mstack")

# Weights come as safetensors only: a pickle can run code.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "original/*", "runs/*"]
_GPU_BATCHES = 16

# The models that M-Stack uses unless a route names others. A new revision changes a golden test's outputs.
PINNED = {
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli": "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "cross-encoder/nli-deberta-v3-base": "6c749ce3425cd33b46d187e45b92bbf96ee12ec7",
    "cross-encoder/nli-deberta-v3-xsmall": "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "deepset/roberta-base-squad2": "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
PRECISIONS = ("bfloat16", "float32")
INT8 = ":int8"

_revisions: dict[str, str] = {}  # each is found once, as each model is loaded once


def require_libraries(what: str) -> None:
    """Raise a ConfigError that names `what`, if this install cannot run local models."""
    if missing := _missing_library():
        raise ConfigError(
            f"{what} needs local models, and this install has no {missing}, as with mstack-slim. Use "
            "local_checks: false with a hosted model, or uninstall mstack-slim and install mstack."
        )


@functools.cache
def _missing_library() -> str | None:
    libraries = ("torch", "transformers", "sentence_transformers")
    return next((name for name in libraries if not importlib.util.find_spec(name)), None)


def folder(name: str) -> str:
    """The folder with a model's files. `name` is a folder, a hub id, or `id@revision`.

    A model that is already cached costs no network call.
    """
    name = _bare(name)
    if os.path.isdir(path := os.path.expanduser(name)):
        return path
    require_libraries(f"Loading '{name}'")
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

    id, _, wanted = name.partition("@")
    fetch = functools.partial(
        snapshot_download,
        id,
        revision=wanted or PINNED.get(id),
        allow_patterns=_FILES,
        ignore_patterns=_OTHER_RUNTIMES,
    )
    try:
        cached = str(fetch(local_files_only=True))
        if any(Path(cached).glob("*.safetensors")):
            return cached
    except HFValidationError:
        raise ConfigError(f"The model '{name}' is neither a folder nor a Hugging Face model id.") from None
    except OSError:
        pass
    log.info("Downloading %s (once)", name)
    try:
        return str(fetch())
    except RepositoryNotFoundError:
        raise ConfigError(
            f"The model '{name}' is neither a folder nor a public Hugging Face model."
        ) from None
    except RevisionNotFoundError:
        raise ConfigError(f"The model '{id}' has no revision '{wanted or PINNED.get(id)}'.") from None
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise ProviderError(f"Cannot download the model '{name}': {_first_line(error)}", True) from None


def revision(name: str) -> str | None:
    """What identifies a model's weights: its commit on the hub, or a hash of the files in its folder.

    It downloads no weights. It returns None for a model that cannot be found, and so cannot be used either.
    """
    name = _bare(name)
    if name not in _revisions:
        path = Path(os.path.expanduser(name))
        with suppress(OSError, ValueError):  # loading the model will say what is wrong
            if found := _files_hash(path) if path.is_dir() else PINNED.get(name) or _commit(name):
                _revisions[name] = found
    return _revisions.get(name)


def identity(name: str) -> str:
    """A name for a model's exact outputs, to file them under on disk: with its revision and precision."""
    return f"{_bare(name)}@{revision(name)}:{_named_precision(name) or own_precision()}"


def _commit(name: str) -> str | None:
    """The commit of a hub model that is in the cache, or else the one that a download would bring."""
    require_libraries(f"Loading '{name}'")
    from huggingface_hub import try_to_load_from_cache

    id, _, wanted = name.partition("@")
    for file in ("config.json", "modules.json"):
        if isinstance(cached := try_to_load_from_cache(id, file, revision=wanted or None), str):
            return Path(cached).parent.name
    return _commit_on_the_hub(id, wanted or None)


@functools.cache  # a failure too, or each request would wait for the network
def _commit_on_the_hub(id: str, wanted: str | None) -> str | None:
    from huggingface_hub import model_info

    try:
        return model_info(id, revision=wanted, timeout=10).sha
    except Exception:  # the hub's client lets its HTTP library's errors through
        return None


def _files_hash(path: Path) -> str:
    """A hash of all that can be loaded from a model's folder. An embedder keeps some of it in subfolders."""
    digests = {}
    for file in (file for pattern in (*_FILES, "*.bin") for file in path.rglob(pattern)):
        with file.open("rb") as data:
            digests[file.relative_to(path).as_posix()] = hashlib.file_digest(data, "sha256").hexdigest()
    return hashed(digests)[:40]


def without_precision(name: str) -> str:
    """A model's name without the suffix that `in_precision` adds."""
    return name.rpartition(":")[0] if _named_precision(name) else name


def _named_precision(name: str) -> str | None:
    """The precision that a suffix on a model's name asks for, if it has one."""
    return suffix if (suffix := name.rpartition(":")[2]) in PRECISIONS else None


def _bare(name: str) -> str:
    """A model's name without any suffix that chooses its number format."""
    return without_precision(name).removesuffix(INT8)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Load a model off the clock, without the libraries' chatter, and with a clear error."""
    require_libraries(f"Loading '{name}'")
    try:
        with setup(), collector_paused():
            from transformers.utils import logging as chatter

            verbosity, hook = chatter.get_verbosity(), chatter.set_tqdm_hook(_no_bar)
            chatter.set_verbosity_error()
            try:
                yield
            finally:
                chatter.set_verbosity(verbosity)
                chatter.set_tqdm_hook(hook)
    except MStackError:
        raise
    except Exception as error:  # each architecture and file format fails in its own way
        raise ConfigError(f"Cannot load the model '{name}': {_first_line(error)}") from error


def placement(name: str = "") -> tuple[str, Any]:
    """The device and torch dtype for a model. A suffix such as `:float32` on its name fixes the dtype."""
    import torch

    return _hardware()[0], getattr(torch, _named_precision(name) or own_precision())


def own_precision() -> str:
    """This machine's number format: MSTACK_PRECISION, or else bfloat16 where the hardware has it."""
    precision = os.environ.get("MSTACK_PRECISION") or ("bfloat16" if _hardware()[1] else "float32")
    if precision not in PRECISIONS:
        raise ConfigError(f"MSTACK_PRECISION must be bfloat16 or float32, not '{precision}'.")
    return precision


def unless_own(precision: str | None) -> str | None:
    """`precision`, or None if this machine uses it anyway, which saves loading a second copy of a model."""
    return None if precision is None or precision == own_precision() else precision


def in_precision(name: str, precision: str) -> str:
    """The name that loads a model in that precision. Models and their outputs are cached by name."""
    return name if _named_precision(name) else f"{name}:{precision}"


@functools.cache  # each certified request asks, and so does each indexed document
def _hardware() -> tuple[str, bool]:
    """The device, and whether it computes in bfloat16."""
    require_libraries("A route with local_checks: true, which is the default,")
    import torch

    if torch.cuda.is_available():
        return "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    if torch.backends.mps.is_available():
        return "mps", False
    features: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return "cpu", bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def batch_size(model: Any, on_cpu: int) -> int:
    """The batch size for a model: `on_cpu` on a processor, and a multiple of it on a GPU.

    A small batch uses a processor fully, and a larger one only adds padding. A GPU needs more.
    """
    return on_cpu if model.device.type == "cpu" else on_cpu * _GPU_BATCHES


@functools.cache
def pretrained(name: str, task: str, int8: bool = False) -> tuple[Any, Any]:
    """The tokenizer and model for a task, such as "SequenceClassification" or "Generation"."""
    with loading(name):
        path = folder(name)
        import transformers

        if task == "Generation":
            task = (
                "Seq2SeqLM"
                if transformers.AutoConfig.from_pretrained(path).is_encoder_decoder
                else "CausalLM"
            )
        device, dtype = placement(name)
        model, report = getattr(transformers, f"AutoModelFor{task}").from_pretrained(
            path, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
        if report["missing_keys"]:  # transformers would fill them with random numbers
            raise ConfigError(f"The model '{name}' was not trained for this job ({task}).")
        return transformers.AutoTokenizer.from_pretrained(path), quickened(model.to(device).eval(), int8)


def _no_bar(factory: Any, args: Any, kwargs: Any) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
