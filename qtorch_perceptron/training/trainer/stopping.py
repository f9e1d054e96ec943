"""What makes it safe to stop a fit at any moment."""

import io
import os
import secrets
import signal
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException


class AtomicCheckpointIO(TorchCheckpointIO):
    """A Trainer plugin under which a checkpoint file is always whole: the old one or the new.

    Lightning writes to the temporary folder and then moves the file, which across file systems is
    a copy that a kill or a full disk cuts off. This writes beside the file and renames.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        if "://" in str(path):  # an object store's upload is whole or absent
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        content = io.BytesIO()
        # Given a file, torch would hide a full disk behind an error of its own.
        torch.save(checkpoint, content)
        try:
            with partial.open("wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class FailOnSigterm(Callback):
    """Lightning ends a terminated run with status 0, as if it had finished."""

    def on_exception(
        self, trainer: Trainer, module: LightningModule, exception: BaseException
    ) -> None:
        if isinstance(exception, SIGTERMException):
            exception.code = 128 + signal.SIGTERM
