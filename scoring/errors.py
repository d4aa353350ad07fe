class InputError(ValueError):
    """The user's input cannot be used. The message names the cause and the remedy."""

    def about(self, name: str) -> "InputError":
        """The same, saying which of several inputs it is about, if that has a name."""
        return type(self)(f"{name}: {self}") if name else self


class MisdeclaredError(InputError):
    """The values contradict their declaration; the same file may score under the other one."""


class TooCostlyError(InputError):
    """Reading the file would take more than its budget."""


class UnavailableError(RuntimeError):
    """This machine lacks something that scoring needs, such as LPIPS weights or a GPU."""


class LpipsUnavailableError(UnavailableError):
    """The other scores do not need what is lacking."""


NOT_WEIGHTS = (
    "A checkpoint's weights cannot be scored. Export the model with `torch.onnx.export("
    'model.eval(), (torch.zeros(1, 10, 2, 128, 128),), "model.onnx")`, or run it on the inputs and '
    "save its predictions with numpy.save."
)


class ConvertibleError(InputError):
    """A format that only the user's own machine opens. `kind` is "torch" or "hdf5".

    `key` is "truth" or "inputs", or None for predictions.
    """

    def __init__(self, kind: str, key: str | None = None) -> None:
        self.kind = kind
        name = {"torch": "a PyTorch or pickle file", "hdf5": "an HDF5 file"}[kind]
        conversion = "it with `etide submit`, which converts it on your machine."
        if key:
            remedy = (
                f"Load it, and save the array with `numpy.savez_compressed(path, {key}=array)`."
            )
        elif kind == "torch":
            remedy = f"{NOT_WEIGHTS} If the file holds predictions, send {conversion}"
        else:
            remedy = f"Send {conversion}"
        super().__init__(f"This is {name}, which the server never opens. {remedy}")
