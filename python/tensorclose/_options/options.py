"""The options of one call: parsed once, then resolved for each leaf."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

from tensorclose._arrays.attributes import Checks
from tensorclose._arrays.kinds import Array
from tensorclose._base.contents import item_at
from tensorclose._base.dtypes import Dtype
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.flattener import Flattener
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._options.baselines import Leniency
from tensorclose._options.criteria import Criteria
from tensorclose._options.globs import Globs
from tensorclose._options.names import Renaming
from tensorclose._options.table import OPTIONS, Role
from tensorclose._options.tolerances import Limits, Tolerance, ToleranceTable, as_limit, loosest, resolve

_NAMES = frozenset(option.name for option in OPTIONS)
_DEFAULT_BASELINE_FACTOR = 2.0


class Options:
    """Has an attribute for each entry of `OPTIONS`. An invalid value raises an `ErrorMeta` that names it."""

    allow_subclasses: bool
    rtol: float | None
    atol: float | None
    equal_nan: bool
    check_device: bool
    check_dtype: bool
    check_layout: bool
    check_stride: bool
    strict: bool
    bitwise: bool
    max_ulps: int | None
    max_rel_l2: float | None
    max_mismatches: int | None
    max_mismatch_ratio: float | None
    outlier_atol: float | None
    outlier_ulps: int | None
    max_kl: float | None
    min_top1: float | None
    baseline: object
    baseline_factor: float | None
    mask: Array | None
    ignore: Globs | None
    rename: Renaming | None
    match: str
    tolerances: ToleranceTable | None

    leniency = Leniency()
    compares_modules_by_state = True

    def __init__(self, /, **given: Any) -> None:
        if unknown := [name for name in given if name not in _NAMES]:
            raise ErrorMeta(TypeError, f"Got an unexpected keyword argument {unknown[0]!r}.")
        self.given = given
        for name, default, parse, *_ in OPTIONS:
            value = given.get(name, default)
            setattr(self, name, parse(name, value) if parse and value is not None else value)
        self._by_path, self.by_dtype = self.tolerances or ToleranceTable()
        self.tolerance_globs = Globs(self._by_path)
        self.has_logit_limits = self.max_kl is not None or self.min_top1 is not None
        self.has_whole_tests = self.has_logit_limits or self.baseline is not None
        self.pairs_leaves = bool(self.rename) or self.match == "values"
        self._criteria: dict[object, Criteria] = {}
        self._check_together()

    def _check_together(self) -> None:
        has_table = bool(self._by_path or self.by_dtype)
        # The table may cover every leaf, and then no leaf would check these two.
        for name, limit in (("rtol", self.rtol), ("atol", self.atol)) if has_table else ():
            if limit is not None:
                as_limit(name, limit)
        budgets, outlier_limits, on_the_whole = map(self._named, (Role.BUDGET, Role.OUTLIERS, Role.WHOLE))
        if outlier_limits and not budgets:
            problem = f"{outlier_limits[0]} limits the mismatches that a budget lets through."
            raise ErrorMeta(ValueError, f"{problem} Give max_mismatches or max_mismatch_ratio.")
        if budgets and on_the_whole and not self._named(Role.ELEMENTWISE):
            problem = (
                f"{budgets[0]} needs an elementwise rule, and {on_the_whole[0]} has replaced the default one."
            )
            raise ErrorMeta(ValueError, f"{problem} Give rtol and atol, or max_ulps.")

    def _named(self, role: Role) -> list[str]:
        """The options of a role that the caller has set."""
        settings = ((option.name, getattr(self, option.name)) for option in OPTIONS if option.role is role)
        return [name for name, setting in settings if setting is not None and setting is not False]

    @property
    def names_a_criterion(self) -> bool:
        """Whether the caller has said in any way how close is close enough."""
        return any(map(self._named, Role))

    def leave_defaults_to(self, path: KeyPath, dtype: Dtype) -> bool:
        """Whether the caller has named no criterion that applies to a leaf."""
        named = {name for role in Role for name in self._named(role)}
        return (
            named <= {"tolerances"} and self.tolerance_glob(path) is None and dtype.name not in self.by_dtype
        )

    def keeps_default_atol(self, path: KeyPath, dtype_names: Iterable[str]) -> bool:
        """Whether a leaf of floats gets an absolute tolerance that the caller has not chosen."""
        is_listed = self.tolerance_glob(path) is not None or any(
            name in self.by_dtype for name in dtype_names
        )
        return self.atol is None and not (is_listed or self._replaces_defaults)

    @property
    def _replaces_defaults(self) -> bool:
        """Whether a criterion takes the place of the default tolerances in every leaf of floats."""
        return self.bitwise or any(
            limit is not None for limit in (self.max_ulps, self.max_rel_l2, self.baseline)
        )

    def with_tolerance_alone(self, rtol: float, atol: float) -> Self:
        """These options with a tolerance in place of all their criteria."""
        criteria = {option.name: option.default for option in OPTIONS if option.role}
        return self.replaced(**criteria | {"rtol": rtol, "atol": atol})

    @cached_property
    def _baseline_by_name(self) -> dict[str, object]:
        return {leaf.name: leaf.value for leaf in Flattener(opens_objects=True).leaves(self.baseline)}

    def baseline_at(self, path: KeyPath) -> object:
        """The baseline's item for a leaf, or a `LookupError`. One side may nest what the other dots."""
        try:
            return item_at(self.baseline, path)
        except LookupError:
            return self._baseline_by_name[dotted(path)]

    def replaced(self, **changes: Any) -> Self:
        return type(self)(**self.given | changes)

    def matching(self, globs: Globs, path: KeyPath) -> list[str]:
        """The globs that apply to a path, in the caller's order."""
        return globs.matching(dotted(path))

    def ignores(self, path: KeyPath) -> bool:
        return bool(self.ignore and self.matching(self.ignore, path))

    def ignores_within(self, path: KeyPath) -> bool:
        """Whether a path is ignored, itself or with a container that it leads through."""
        return any(self.ignores(path[:length]) for length in range(1, len(path) + 1))

    def tolerance_glob(self, path: KeyPath) -> str | None:
        """The first glob in `tolerances` that applies. Criteria depend on a path through this alone."""
        found = self.tolerance_globs and self.matching(self.tolerance_globs, path)
        return found[0] if found else None

    def criteria(
        self,
        path: KeyPath,
        dtypes: tuple[Dtype, Dtype],
        stored: tuple[Dtype, ...] = (),
        are_logits: bool = False,
    ) -> Criteria:
        """The criteria of a leaf. `stored` has the dtypes of NumPy scalars, which else count as Python's."""
        glob = self.tolerance_glob(path)
        key = glob, dtypes[0].name, dtypes[1].name, stored, are_logits
        if key not in self._criteria:
            named = self._by_path[glob] if glob is not None else self._named_limits(path, dtypes, stored)
            self._criteria[key] = self._with_limits(named, dtypes, are_logits)
        return self._criteria[key]

    def _named_limits(self, path: KeyPath, dtypes: Sequence[Dtype], stored: Sequence[Dtype]) -> Limits | None:
        """The tolerances that the caller has named for a leaf that no glob covers, if any."""
        if listed := [dtype for dtype in stored or dtypes if dtype.name in self.by_dtype]:
            return loosest(listed, self.by_dtype)
        rtol, atol = self.rtol, self.atol
        if rtol is None and atol is None:
            return None
        if not self.strict:
            default_rtol, default_atol = loosest(dtypes)
            rtol, atol = default_rtol if rtol is None else rtol, default_atol if atol is None else atol
        return resolve(dtypes, rtol, atol, path)

    def _with_limits(self, named: Limits | None, dtypes: Sequence[Dtype], are_logits: bool) -> Criteria:
        # Integers have no rounding errors to count, and keep their usual rule.
        has_floats = not all(dtype.is_integer for dtype in dtypes)
        replaced = bool(self._replaces_defaults or are_logits) and has_floats
        factor = _DEFAULT_BASELINE_FACTOR if self.baseline_factor is None else self.baseline_factor
        if replaced:
            rtol, atol = named or (0, 0)
        else:
            rtol, atol = (0, 0) if self.bitwise else named or loosest(dtypes)
        return Criteria(
            rtol,
            atol,
            Tolerance.of(rtol, atol, self.equal_nan),
            enforces_tolerance=named is not None or not replaced,
            max_ulps=self.max_ulps if replaced else None,
            bitwise=replaced and bool(self.bitwise),
            max_rel_l2=self.max_rel_l2 if replaced else None,
            max_mismatches=self.max_mismatches,
            max_mismatch_ratio=self.max_mismatch_ratio,
            outlier_atol=self.outlier_atol,
            outlier_ulps=self.outlier_ulps if has_floats else None,
            baseline_factor=factor if replaced and self.baseline is not None else None,
            max_kl=self.max_kl if replaced and are_logits else None,
            min_top1=self.min_top1 if replaced and are_logits else None,
            is_masked=self.mask is not None,
        )

    def checks(self, criteria: Criteria) -> Checks:
        """The attributes that must match in a leaf. Bits and steps can be compared only within one dtype."""
        dtype = self.check_dtype or self.bitwise or criteria.need_one_dtype
        return Checks(self.check_layout, self.check_stride, self.check_device, dtype)
