"""Random arguments: built to fit together, then now and then spoilt."""

from random import Random


class Tensor(tuple):
    """A shape that stands for a float tensor. Rules see a tuple; eager gets a tensor of zeros."""


class Indices(Tensor):
    """An int64 tensor."""


class Mask(Tensor):
    """A bool tensor."""


class Quantized(Tensor):
    """A quint8 tensor."""


class Draw(Random):
    def chance(self, probability):
        return self.random() < probability

    def flag(self):
        return self.chance(0.5)

    def size(self):
        return self.choices((0, 1, 2, 3, 4, 5), weights=(1, 4, 4, 3, 2, 1))[0]

    def sizes(self, rank):
        return [self.size() for _ in range(rank)]

    def tensor(self, kind=Tensor):
        return kind(self.sizes(self.randint(0, 4)))

    def number(self, low, high):
        """Mostly between `low` and `high`, sometimes just outside."""
        if self.chance(0.03):
            return self.choice((low - 2, low - 1, high + 1))
        return self.randint(low, high)

    def dim(self, rank):
        """A dim of either sign, sometimes out of range."""
        count = max(rank, 1)
        if self.chance(0.2):
            return self.choice((-count - 2, -count - 1, count, count + 1))
        return self.randrange(-count, count)

    def dims(self, rank, count=None):
        """Dims of either sign, sometimes with one that is repeated or out of range."""
        count = self.randint(0, rank) if count is None else count
        dims = [dim - rank * self.flag() for dim in self.sample(range(rank), count)]
        if self.chance(0.45):
            at = self.randint(0, count)
            dims[at : at + self.flag()] = [self.dim(rank)]
        return dims

    def spoil(self, sizes):
        """Add a dim, drop one or change a size."""
        sizes = list(sizes)
        if not sizes or self.chance(0.25):
            sizes.insert(self.randint(0, len(sizes)), self.size())
        elif self.chance(0.3):
            del sizes[self.randrange(len(sizes))]
        else:
            sizes[self.randrange(len(sizes))] = self.size()
        return sizes

    def near(self, sizes, kind=Tensor, risk=0.2):
        """A tensor that has these sizes, unless it has been spoilt once or more."""
        while self.chance(risk):
            sizes = self.spoil(sizes)
        return kind(sizes)

    def optional(self, sizes, risk=0.15):
        return None if self.chance(0.35) else self.near(sizes, risk=risk)

    def broadcastable(self, sizes, kind=Tensor):
        """A tensor that broadcasts to `sizes`, unless it has been spoilt."""
        kept = sizes[self.randint(0, len(sizes)) :] if self.chance(0.4) else sizes
        return self.near([1 if self.chance(0.25) else size for size in kept], kind, risk=0.4)

    def per_dim(self, count, low, high):
        """A stride or the like: a value for each dim, one for all, or sometimes a wrong number of them."""
        length = self.choices((count, 1, count + 1, 0), weights=(70, 28, 1, 1))[0]
        return [self.number(low, high) for _ in range(length)]
