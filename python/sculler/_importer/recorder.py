"""Runs a module on tensors that have shapes and no values, and writes down what PyTorch's dispatcher sees.

What depends only on constants, such as a table of positions, is computed as it comes. Writing in place makes
a new node, which a view passes on to its base.
"""

import functools
import hashlib
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from .nodes import BATCHES, Node, Refusal, place_of
from .operators import OPERATORS, VIEWS, kind_of
from .rewrites import REWRITES

_READS_VALUES = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "equal", "allclose", "masked_select"}


class Traced(Tensor):  # type: ignore[misc]
    """It says that it is on the CPU, so that the constants which are made beside it keep their values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    recorder: "Recorder"

    @property
    def requires_grad(self) -> bool:
        return bool(self.is_floating_point()) and self.recorder.read(self).has_gradient

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        r = self.recorder
        if values.shape != self.shape:
            raise Refusal(
                f"it gives a tensor's `data` another shape {place_of(r.modules[-1])}; make a new tensor"
            )
        r.bind(self, r.with_gradient_of(r.read(self), r.operand(values, kind_of(self))))

    def register_hook(self, _hook: object) -> None:
        raise Refusal(
            f"it sets a hook on the backward pass {place_of(self.recorder.modules[-1])}; remove that"
        )

    @classmethod
    def __torch_dispatch__(cls, *_: object, **__: object) -> None:
        raise Refusal("it keeps a tensor from one call of forward for the next")


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "Layout":
        return Layout(tuple(tensor.shape), tensor.stride(), tensor.dtype)


@dataclass
class _Slot:
    tensor: Tensor  # So that its id is not used again.
    node: Node | None = None
    base: Tensor | None = None
    view: Callable[[Node], Node] | None = None
    viewed: Node | None = None  # What the base was when `node` was made.


def _flat(values: Any) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, list | tuple) else (value,)


def _mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_mapped(item, kind, change) for item in value)
    return change(value) if isinstance(value, kind) else value


@functools.lru_cache(maxsize=1 << 14)
def _result_of(func: Any, args: Any, keywords: Any, _types: Any) -> tuple[Layout, bool]:
    """PyTorch's word on the result's layout, and on whether it shares the first argument's memory."""
    args, keywords = _mapped(
        (args, keywords),
        Layout,
        lambda t: torch.empty_strided(t.shape, t.strides, dtype=t.dtype, device="meta"),
    )
    keywords = dict(keywords)
    if any(argument.name == "device" and argument.kwarg_only for argument in func._schema.arguments):
        keywords["device"] = torch.device("meta")
    result = func(*_mapped(args, torch.device, lambda _: torch.device("meta")), **keywords)
    return Layout.of(result), isinstance(args[0], Tensor) and torch._C._is_alias_of(result, args[0])


@functools.cache
def _decompositions() -> Any:
    return torch._decomp.decomposition_table


def _custom_function() -> str | None:
    """The torch.autograd.Function whose forward is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not torch.autograd.Function.apply.__func__.__code__:
        frame = frame.f_back
    return str(frame.f_locals["cls"].__name__) if frame else None


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, constants: dict[str, Tensor]) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.modules = [""]
        self.constants = constants
        self.stand_ins: dict[
            int, Tensor
        ] = {}  # By the id of the module's own tensor, which a closure may hold.
        self._slots: dict[int, _Slot] = {}
        self._depth = 0

    def emit(self, op: str, *inputs: Node, **attributes: Any) -> Node:
        has_gradient = op != "detach" and any(source.has_gradient for source in inputs)
        self.nodes.append(Node(op, list(inputs), attributes, self.modules[-1], has_gradient=has_gradient))
        return self.nodes[-1]

    def traced(self, layout: Layout) -> Tensor:
        tensor = Tensor._make_wrapper_subclass(Traced, layout.shape, layout.strides, dtype=layout.dtype)
        tensor.recorder = self
        return tensor

    def with_gradient_of(self, old: Node, new: Node) -> Node:
        """What PyTorch makes of a write that it is not tracking: other values, and the same history."""
        new = self.emit("detach", new)
        return self.emit("straight_through", old, new) if old.has_gradient else new

    def bind(self, tensor: Tensor, node: Node) -> Tensor:
        node.shape = tuple(tensor.shape)
        self._slots[id(tensor)] = _Slot(tensor, node)
        return tensor

    def operand(self, value: Tensor | float, kind: str) -> Node:
        """A tensor or a number as "float", "int" or "bool"."""
        if isinstance(value, Tensor):
            node = self.read(value)
            return node if kind_of(value) == kind else self.emit("cast", node, name=kind)
        if kind != "float":
            return self.emit("number", name=kind, value=int(bool(value) if kind == "bool" else value))
        if abs(value) <= torch.finfo(torch.float32).max:
            return self.emit("number", name=kind, value=float(value))
        return self._constant(torch.tensor(value, dtype=torch.float64))

    def filled(self, shape: tuple[int, ...], value: float, kind: str) -> Node:
        one = self.emit("reshape", self.operand(value, kind), dims=[1] * len(shape))
        return self.emit("expand", one, dims=list(shape))

    def read(self, tensor: Tensor) -> Node:
        if self.is_constant(tensor):
            return self._constant(tensor)
        slot = self._slots.get(id(tensor))
        if slot is None:
            raise Refusal("it uses a tensor whose making could not be followed")
        if slot.base is not None and (base := self.read(slot.base)) is not slot.viewed:
            slot.node, slot.viewed = self._view_of(slot, base), base
        assert slot.node
        return slot.node

    def write(self, tensor: Tensor, node: Node) -> None:
        slot = self._slots.get(id(tensor))
        if slot is None or slot.base is None:
            self.bind(tensor, node)
            return
        base = self.read(slot.base)
        view = self._view_of(slot, base)
        shape, attributes = list(slot.base.shape), view.attributes
        if view is base or view.op == "cast":
            pass
        elif view.op == "detach":
            # It has a gradient of its own from here on. What torch.zeros returns is such a view.
            self.write(slot.base, self.with_gradient_of(base, node))
            slot.node, slot.viewed = node, self.read(slot.base)
            return
        elif view.op == "reshape":
            node = self.emit("reshape", node, dims=shape)
        elif view.op == "permute":
            node = self.emit("permute", node, axes=[attributes["axes"].index(i) for i in range(len(shape))])
        elif view.op == "slice" and attributes["step"] == 1:
            axis = attributes["axis"]
            before, after = (
                [self.emit("slice", base, axis=axis, start=start, end=end, step=1)] if start < end else []
                for start, end in ((0, attributes["start"]), (attributes["end"], shape[axis]))
            )
            node = self.emit("cat", *before, node, *after, axis=axis)
        else:
            raise Refusal("it writes into a view that skips or repeats elements; build a new tensor there")
        self.write(slot.base, node)

    def _view_of(self, slot: _Slot, base: Node) -> Node:
        if slot.view is None:
            raise Refusal("it writes into a constant that has a diagonal or strided view; clone it first")
        node = slot.view(base)
        node.shape = tuple(slot.tensor.shape)
        return node

    def is_constant(self, tensor: Tensor) -> bool:
        slot = self._slots.get(id(tensor))
        if slot is None or isinstance(tensor, Traced):
            return not isinstance(tensor, Traced)
        return slot.base is not None and self.is_constant(slot.base)

    def _constant(self, tensor: Tensor) -> Node:
        kind = kind_of(tensor)
        if kind == "int" and tensor.numel() and tensor.long().abs().max() >= 2**31:
            raise Refusal("it has whole numbers beyond 32 bits, which a TPU lacks")
        dtype = {"float": torch.float32, "int": torch.int32, "bool": torch.bool}[kind]
        values = torch.empty(tensor.shape, dtype=dtype).copy_(tensor.detach())
        first = values.flatten()[:1]
        if values.numel() and (values == first).all() and math.isfinite(first.item()):
            node = self.filled(values.shape, first.item(), kind)
        else:
            name = hashlib.sha256(f"{kind}{values.shape}".encode() + values.numpy().tobytes()).hexdigest()[
                :16
            ]
            self.constants[name] = values
            node = self.emit("constant", name=name)
        node.shape = tuple(values.shape)
        return node

    def __torch_dispatch__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._depth += 1
        try:
            args, named = _mapped((args, tuple((kwargs or {}).items())), Tensor, self._stand_in)
            return self._record(func, args, dict(named))
        except Refusal as refusal:
            if self._depth > 1:
                raise
            raise Refusal(f"{func.name()} {place_of(self.modules[-1])}: {refusal}") from None
        finally:
            self._depth -= 1

    def _stand_in(self, tensor: Tensor) -> Tensor:
        return self.stand_ins.get(id(tensor), tensor)

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__ if func.namespace == "aten" else func.name()
        values = list(_flat((*args, *kwargs.values())))
        is_constant = (
            all(self.is_constant(value) for value in values if isinstance(value, Tensor))
            and not any(type(n) is int and n > 0 and not all(n % batch for batch in BATCHES) for n in values)
            and torch.Tag.nondeterministic_seeded not in func.tags
        )
        if is_constant and name not in VIEWS and not (func.is_view and name in REWRITES):
            result = func(*args, **kwargs)
            for view in _flat([result]) if func.is_view else ():
                if view is not args[0] and torch._C._is_alias_of(view, args[0]):
                    self._slots[id(view)] = _Slot(view, base=args[0])
            return result
        if name in ("dropout", "feature_dropout") and not (args[1] and args[2]):
            return args[0]
        if name in _READS_VALUES:
            raise Refusal("Python reads a tensor's values, which a compiled step cannot do; use torch.where")
        if not torch.is_grad_enabled() and (custom := _custom_function()):
            raise Refusal(
                f"the backward pass of {custom} cannot be imported; write it with ordinary operators"
            )
        if "out" in kwargs or (name.endswith("_") and not name.endswith("__")):
            return self._in_place(func, name, args, kwargs)
        if name in REWRITES:
            with self:
                result = REWRITES[name](*args, **kwargs)
                if result is not NotImplemented:
                    return result if func.is_view or result is not args[0] else result.clone()
        if name in VIEWS or name in OPERATORS:
            return self._primitive(func, name, args, kwargs, is_constant)
        with self:
            result = func.decompose(*args, **kwargs)
            if result is NotImplemented and func in _decompositions():
                result = _decompositions()[func](*args, **kwargs)
        if result is NotImplemented:
            raise Refusal("sculler has no such operator; write that step with others")
        return result

    def _in_place(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        target = kwargs.pop("out", args[0])
        if torch.Tag.inplace_view in func.tags and name != "detach_":
            raise Refusal("it changes a tensor's shape in place; leave out the underscore")
        with self:
            result = (REWRITES.get(name) or getattr(torch.ops.aten, name.removesuffix("_")))(*args, **kwargs)
            result = result.expand(target.shape)
        node = self.operand(result, kind_of(target))
        if name == "detach_":
            return self.bind(target, node)
        is_tracked = torch.is_grad_enabled() or not target.is_floating_point()
        self.write(target, node if is_tracked else self.with_gradient_of(self.read(target), node))
        return target

    def _primitive(
        self, func: Any, name: str, args: Any, kwargs: dict[str, Any], is_constant: bool
    ) -> Tensor:
        if is_constant:
            result = func(*args, **kwargs)
            is_alias = torch._C._is_alias_of(result, args[0])
            if result is args[0] or not is_alias:
                return result
        else:
            # The types tell 1 from 1.0, which are equal as keys.
            layouts = _mapped((args, tuple(kwargs.items())), Tensor, Layout.of)
            layout, is_alias = _result_of(func, *layouts, tuple(map(type, args)))
            result = self.traced(layout)
        if name in VIEWS:

            def view(base: Node) -> Node:
                return VIEWS[name](self, result, base, *args, **kwargs)

            if is_alias:
                self._slots[id(result)] = _Slot(result, base=args[0], view=view)
                return result
            node = view(self.read(args[0]))
        else:
            node = OPERATORS[name](self, result, *args, **kwargs)
        return self.bind(result, node if torch.is_grad_enabled() else self.emit("detach", node))
