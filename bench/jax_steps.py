"""Training steps in plain JAX that do the same work as sculler's, to be measured beside them.

Each normalises uint8 pictures, computes in bfloat16 with float32 weights, norms and softmax, takes a smoothed
cross-entropy, decays all weights but biases and norms, and skips an update whose gradients are not finite.

JAX 0.11.2 refuses cuDNN's attention for 197 tokens. cuDNN needs an even length only with a bias, and JAX's
check takes its own empty stand-in for one. Padding to 198 would cost JAX copies and a mask, so the check is
turned off instead.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax._src.cudnn import fused_attention_stablehlo

SIDE, CLASSES = 224, 1000
MEAN, DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)

Arrays = dict[str, Array]
State = tuple[Arrays, Arrays, Any]  # The weights, batch norm's statistics, and the optimizer's state.


class Layers:
    """One forward pass. A weight that is not given is made, which is how their shapes are found."""

    def __init__(self, weights: Arrays) -> None:
        self.weights = dict(weights)
        self.statistics: Arrays = {}

    def weight(self, name: str, *shape: int) -> Array:
        if name not in self.weights:
            self.weights[name] = jnp.zeros(shape)
        return self.weights[name]

    def half(self, name: str, *shape: int) -> Array:
        return self.weight(name, *shape).astype(jnp.bfloat16)

    def dense(self, name: str, x: Array, width: int) -> Array:
        return x @ self.half(name, x.shape[-1], width) + self.half(f"{name}.bias", width)

    def conv(self, name: str, x: Array, width: int, side: int, stride: int, padding: int) -> Array:
        kernel = self.half(name, side, side, x.shape[-1], width)
        return lax.conv_general_dilated(
            x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def norm(self, name: str, x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
        """As Flax's: the result, the mean and the variance, of which both come from one pass."""
        wide = x.astype(jnp.float32)
        mean = wide.mean(axes, keepdims=True)
        variance = jnp.maximum(jnp.square(wide).mean(axes, keepdims=True) - jnp.square(mean), 0)
        scale = lax.rsqrt(variance + epsilon) * self.weight(f"{name}.scale", x.shape[-1])
        y = (wide - mean) * scale + self.weight(f"{name}.shift", x.shape[-1])
        return y.astype(x.dtype), mean, variance

    def layer_norm(self, name: str, x: Array) -> Array:
        return self.norm(name, x, (-1,), 1e-6)[0]

    def conv_norm(self, name: str, x: Array, width: int, side: int, stride: int = 1) -> Array:
        y = self.conv(name, x, width, side, stride, side // 2)
        y, mean, variance = self.norm(name, y, (0, 1, 2), 1e-5)
        self.statistics |= {f"{name}.mean": mean, f"{name}.variance": variance}
        return y


def plain_attention(q: Array, k: Array, v: Array) -> Array:
    # jax.nn.dot_product_attention would keep the scores in float32.
    scores = jnp.einsum("bqhd,bkhd->bhqk", q * q.shape[-1] ** -0.5, k)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores.astype(jnp.float32)).astype(v.dtype), v)


def cudnn_attention(q: Array, k: Array, v: Array) -> Array:
    fused_attention_stablehlo.check_is_flash_attention = lambda *_: None
    return jax.nn.dot_product_attention(q, k, v, implementation="cudnn")


def vit_base(layers: Layers, x: Array, attend: Callable[[Array, Array, Array], Array]) -> Array:
    batch, width, heads = len(x), 768, 12
    x = layers.conv("patches", x, width, 16, 16, 0) + layers.half("patches.bias", width)
    token = jnp.broadcast_to(layers.half("token", width), (batch, 1, width))
    x = jnp.concatenate([token, x.reshape(batch, -1, width)], axis=1)
    x += layers.half("positions", *x.shape[1:])
    for block in range(12):
        y = layers.layer_norm(f"{block}.norm1", x)
        q, k, v = (
            layers.dense(f"{block}.{part}", y, width).reshape(*y.shape[:2], heads, -1) for part in "qkv"
        )
        x += layers.dense(f"{block}.proj", attend(q, k, v).reshape(x.shape), width)
        y = layers.dense(f"{block}.fc1", layers.layer_norm(f"{block}.norm2", x), 4 * width)
        x += layers.dense(f"{block}.fc2", jax.nn.gelu(y, approximate=False), width)
    return layers.dense("head", layers.layer_norm("norm", x[:, 0]), CLASSES)


def resnet50(layers: Layers, x: Array) -> Array:
    x = jax.nn.relu(layers.conv_norm("stem", x, 64, 7, 2))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0)))
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            name, width, stride = f"{stage}.{block}", 64 << stage, 2 if stage > 0 and block == 0 else 1
            y = jax.nn.relu(layers.conv_norm(f"{name}.1", x, width, 1))
            y = jax.nn.relu(layers.conv_norm(f"{name}.2", y, width, 3, stride))
            y = layers.conv_norm(f"{name}.3", y, 4 * width, 1)
            if block == 0:
                x = layers.conv_norm(f"{name}.shortcut", x, 4 * width, 1, stride)
            x = jax.nn.relu(x + y)
    return layers.dense("head", x.mean((1, 2)), CLASSES)


def decayed(weights: Arrays) -> dict[str, bool]:
    return {name: weight.ndim > 1 and name != "positions" for name, weight in weights.items()}


ADAMW = optax.adamw(1e-3, weight_decay=0.05, mask=decayed)
NESTEROV = optax.chain(optax.add_decayed_weights(2e-5, decayed), optax.sgd(0.1, 0.9, nesterov=True))
STEPS: dict[str, tuple[Callable[[Layers, Array], Array], optax.GradientTransformation]] = {
    "vit": (lambda layers, x: vit_base(layers, x, plain_attention), ADAMW),
    "vit_cudnn": (lambda layers, x: vit_base(layers, x, cudnn_attention), ADAMW),
    "resnet50": (resnet50, NESTEROV),
}


def training_step(name: str, batch: int) -> tuple[Any, tuple[Any, ...]]:
    """One of STEPS, jitted, and its arguments' shapes: `state, loss = step(state, pixels, labels)`."""
    model, optimizer = STEPS[name]

    def loss_of(weights: Arrays, pixels: Array, labels: Array) -> tuple[Array, tuple[Arrays, Arrays]]:
        layers = Layers(weights)
        logits = model(layers, ((pixels - jnp.array(MEAN)) / jnp.array(DEVIATION)).astype(jnp.bfloat16))
        targets = optax.smooth_labels(jax.nn.one_hot(labels, CLASSES), 0.1)
        loss = optax.softmax_cross_entropy(logits.astype(jnp.float32), targets).mean()
        return loss, (layers.weights, layers.statistics)

    def step(state: State, pixels: Array, labels: Array) -> tuple[State, Array]:
        weights, running, moments = state
        (loss, (_, statistics)), gradients = jax.value_and_grad(loss_of, has_aux=True)(
            weights, pixels, labels
        )
        updates, moments = optimizer.update(gradients, moments, weights)
        new = (
            optax.apply_updates(weights, updates),
            optax.incremental_update(statistics, running, 0.1),
            moments,
        )
        is_finite = jnp.stack([jnp.isfinite(gradient).all() for gradient in gradients.values()]).all()
        return jax.tree.map(lambda after, before: jnp.where(is_finite, after, before), new, state), loss

    data = jax.ShapeDtypeStruct((batch, SIDE, SIDE, 3), jnp.uint8), jax.ShapeDtypeStruct((batch,), jnp.int32)
    _, (weights, statistics) = jax.eval_shape(loss_of, {}, *data)
    state = weights, statistics, jax.eval_shape(optimizer.init, weights)
    return jax.jit(step, donate_argnums=0), (state, *data)
