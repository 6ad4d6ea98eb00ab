"""For the tests of those who write kernels, or passes over them."""

from minitir.testing.instrument import BrokenByPass, checking_instrument
from minitir.testing.matching import assert_matches

__all__ = ["BrokenByPass", "assert_matches", "checking_instrument"]
