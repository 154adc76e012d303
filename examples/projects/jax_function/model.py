"""A small network in JAX, which learns a wavy function of two inputs."""

from functools import partial

import jax
import jax.numpy as jnp


def train(seed, lr=0.03, features="raw"):
    return fit(jax.random.key(seed), lr, features)


@partial(jax.jit, static_argnames="features")
def fit(key, lr, features):
    def draw(key, rows):
        x = jax.random.uniform(key, (rows, 2), minval=-2, maxval=2)
        noise = 0.3 * jax.random.normal(jax.random.fold_in(key, 1), (rows,))
        y = x[:, 0] * x[:, 1] / 2 + jnp.sin(6 * x[:, 0]) + noise
        waves = [wave(k * x) for wave in (jnp.sin, jnp.cos) for k in (3, 6)]
        return jnp.concatenate([x, *waves], axis=1) if features == "fourier" else x, y

    def loss(params, batch):
        (x, y), (inner, bias, outer) = batch, params
        return jnp.mean((jnp.tanh(x @ inner + bias) @ outer - y) ** 2)

    def step(params, key_and_rate):
        key, rate = key_and_rate
        gradients = jax.grad(loss)(params, draw(key, 32))
        return jax.tree.map(lambda p, g: p - rate * g, params, gradients), None

    start, batches, held_out = jax.random.split(key, 3)
    validation = draw(held_out, 4000)
    inputs = validation[0].shape[1]
    params = jax.random.normal(start, (inputs, 32)) / inputs**0.5, jnp.zeros(32), jnp.zeros(32)
    schedule = jax.random.split(batches, 1000), jnp.linspace(lr, 0, 1000)
    return loss(jax.lax.scan(step, params, schedule)[0], validation)
