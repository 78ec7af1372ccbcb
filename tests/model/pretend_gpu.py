"""A GPU that is only a mark on the CPU's memory. It computes as the CPU does, and refuses what CUDA would."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU, GPU = torch.device("cpu"), torch.device("cuda")
_Generator = torch.Generator
# These take tensors on any device after their first.
_LENIENT = {"copy_", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "__set__"}


class Generator(_Generator):
    def __new__(cls, device=CPU):
        return _Generator.__new__(cls)

    def __init__(self, device=CPU):
        self.place = torch.device(device)

    @property
    def device(self):
        return self.place


def _on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors(*parts):
    return [leaf for leaf in tree_leaves(parts) if isinstance(leaf, Tensor)]


def _marked(result, on_gpu):
    for tensor in _tensors(result) if on_gpu else ():
        tensor.untyped_storage().on_gpu = True
    return result


def _moved(tensor, device):
    to_gpu = device.type == "cuda"
    return tensor if to_gpu == _on_gpu(tensor) else _marked(tensor.clone(), to_gpu)


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__":
            there = _on_gpu(args[0])
            answers = {"device": GPU if there else CPU, "is_cuda": there, "is_cpu": not there}
            return answers[func.__self__.__name__] if func.__self__.__name__ in answers else _marked(func(*args), there)
        if name == "cpu":
            return _moved(args[0], CPU)
        if name == "to" and not isinstance(args[-1], Tensor):
            device, dtype = torch._C._nn._parse_to(*args[1:], **kwargs)[:2]
            converted = _marked(args[0].to(dtype or args[0].dtype), _on_gpu(args[0]))
            return _moved(converted, device) if device else converted
        if name in ("numpy", "__array__") and _on_gpu(args[0]):
            raise TypeError("can't convert a cuda tensor to numpy")
        there = self._place(name, args, kwargs)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        if (generator := kwargs.get("generator")) is not None and (generator.device.type == "cuda") != there:
            raise RuntimeError(f"{name}: the generator is on another device than the result")
        return _marked(func(*args, **kwargs), there)

    @staticmethod
    def _place(name, args, kwargs):
        """Whether the result lies on the GPU."""
        tensors = _tensors(args, kwargs)
        if name in _LENIENT:
            return _on_gpu(tensors[0])
        if name in ("__getitem__", "__setitem__") and _on_gpu(args[0]):
            tensors = _tensors(args[0], args[2:])  # An index may stay on the CPU.
        places = {_on_gpu(tensor) for tensor in tensors if tensor.ndim or _on_gpu(tensor)}
        if len(places) > 1:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        return any(places)
