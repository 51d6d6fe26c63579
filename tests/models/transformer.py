"""A small transformer that can run by two sets of kernels, and the bugs that ports of one have."""

import copy
import math

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, VOCABULARY, DEPTH, BUGGY_LAYER = 64, 4, 96, 12, 7
TOKENS = torch.randint(VOCABULARY, (4, 12), generator=torch.Generator().manual_seed(0))


class Rotary(nn.Module):
    def forward(self, x):
        half = WIDTH // HEADS // 2
        angles = torch.arange(x.shape[1])[:, None] * 1e4 ** -(torch.arange(half) / half)
        return angles.cos().to(x.dtype), angles.sin().to(x.dtype)


class Attention(nn.Module):
    is_fused = is_interleaved = False
    scale = 1 / math.sqrt(WIDTH // HEADS)

    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def rotated(self, x, cos, sin):
        one, other = (x[..., ::2], x[..., 1::2]) if self.is_interleaved else x.chunk(2, -1)
        return torch.cat([one * cos - other * sin, other * cos + one * sin], -1)

    def forward(self, x, tables):
        q, k, v = (part(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in (self.q, self.k, self.v))
        q, k = self.rotated(q, *tables), self.rotated(k, *tables)
        if self.is_fused:
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=self.scale)
        else:
            future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
            mixed = (q @ k.mT * self.scale).masked_fill(future, -math.inf).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class Norm(nn.Module):
    is_fused, eps = False, 1e-6

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(WIDTH))

    def forward(self, x):
        if self.is_fused:
            return functional.rms_norm(x, [WIDTH], self.weight, self.eps)
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        return self.weight * (wide * (wide.square().mean(-1, keepdim=True) + self.eps).rsqrt()).to(x.dtype)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attn, self.norm2 = Norm(), Attention(), Norm()
        self.up, self.act, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        # As in a language model, the residual stream stays small, and so a norm's epsilon counts.
        for last in (self.attn.out, self.down):
            nn.init.normal_(last.weight, std=0.004)
            nn.init.zeros_(last.bias)

    def forward(self, x, tables):
        x = x + self.attn(self.norm1(x), tables)
        return x + self.down(self.act(self.up(self.norm2(x))))


class Transformer(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.embed, self.rope = nn.Embedding(VOCABULARY, WIDTH), Rotary()
        self.blocks = nn.ModuleList(Block() for _ in range(depth))
        self.norm, self.head = Norm(), nn.Linear(WIDTH, VOCABULARY, bias=False)
        nn.init.normal_(self.embed.weight, std=0.05)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        x = self.embed(tokens)
        tables = self.rope(x)
        for block in self.blocks:
            x = block(x, tables)
        return self.head(self.norm(x))


class _ForgetfulGelu(torch.autograd.Function):
    """The backward pass lacks the second term of the product rule."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return functional.gelu(x)

    @staticmethod
    def backward(context, upstream):
        return upstream * (1 + torch.erf(context.saved_tensors[0] / math.sqrt(2))) / 2


class ForgetfulGelu(nn.Module):
    def forward(self, x):
        return _ForgetfulGelu.apply(x)


# For each bug: the module and attribute that it sets in a block, the value, and the output that shows it.
BUGS = {
    "small epsilon": ("norm2", "eps", 1e-5, "norm2"),
    "large epsilon": ("norm2", "eps", 2e-4, "norm2"),
    "activation": ("", "act", nn.GELU("tanh"), "act"),
    "scale": ("attn", "scale", 1.0, "attn.out"),
    "rotary layout": ("attn", "is_interleaved", True, "attn.out"),
    "backward": ("", "act", ForgetfulGelu(), "act"),
}


def reference(depth=DEPTH, seed=0):
    """In float32, with weights that bfloat16 holds too."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Transformer(depth).bfloat16().float()


def port_of(model, dtype=torch.float32):
    port = copy.deepcopy(model).to(dtype)
    for module in port.modules():
        if isinstance(module, Attention | Norm):
            module.is_fused = True
    return port


def plant(bug, model, layer=BUGGY_LAYER):
    """Give the model a bug, and return the name of the submodule to blame."""
    owner, attribute, value, shown_at = BUGS[bug]
    setattr(model.blocks[layer].get_submodule(owner), attribute, copy.deepcopy(value))
    return f"blocks.{layer}.{shown_at}"
