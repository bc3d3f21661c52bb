"""The checkpoint file from which an interrupted run resumes."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import open_atomic


class TrainableState:
    """A model's state without its frozen parameters, which would make each checkpoint large."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model

    def state_dict(self) -> dict[str, torch.Tensor]:
        frozen = {name for name, value in self.model.named_parameters() if not value.requires_grad}
        return {
            name: value for name, value in self.model.state_dict().items() if name not in frozen
        }

    def load_state_dict(self, state_dict: dict[str, torch.Tensor]) -> None:
        self.model.load_state_dict(state_dict, strict=False)


def save_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch would report a full disk as an obscure RuntimeError
    torch.save(checkpoint, buffer)
    with open_atomic(path) as file:
        file.write(buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:  # torch writes CRCs but does not verify them
                return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, ValueError, EOFError):
        pass
    raise DragomanError(f"the checkpoint {path} is corrupt; delete it to restart training")
