"""A pair of your own: 8-bit images that may differ by a mean of so many grey levels."""

import torch

from tensorclose.pairs import NumberPair, TensorLikePair, not_close_error_metas


class ImagePair(TensorLikePair):
    def __init__(self, actual, expected, *, mean_levels=0.0, **options):
        if not (torch.is_tensor(actual) and actual.dtype == torch.uint8):
            self._inputs_not_supported()
        super().__init__(actual, expected, **options)
        self.mean_levels = mean_levels

    def _compare_values(self, actual, expected):
        error = (actual.float() - expected.float()).abs().mean().item()
        if error > self.mean_levels:
            self._fail(AssertionError, f"The images differ by {error:.2f} levels on average.")


def assert_images_close(actual, expected, **options):
    # Each leaf goes to the first pair that takes it, and every pair gets every option.
    pair_types = (NumberPair, ImagePair, TensorLikePair)
    if failures := not_close_error_metas(actual, expected, pair_types=pair_types, **options):
        raise failures[0].to_error()


image = torch.full((3, 8, 8), 100, dtype=torch.uint8)
assert_images_close({"image": image + 1, "label": 7}, {"image": image, "label": 7}, mean_levels=1.5)
try:
    assert_images_close({"image": image + 2}, {"image": image}, mean_levels=1.5)
except AssertionError as error:
    print(error)
