"""The interface of an architecture that is trained by adapting a frozen base model."""

from abc import ABC, abstractmethod

from dragoman.models.interface import Model, NeuralArchitecture


class AdaptedArchitecture(NeuralArchitecture, ABC):
    is_pretrained = True

    @abstractmethod
    def add_adapters(self, model: Model) -> None:
        """Freeze the weights of `model`, and add the parameters to train."""

    @abstractmethod
    def merge_adapters(self, model: Model) -> None:
        """Fold the trained parameters into the weights, restoring the structure of `build`."""
