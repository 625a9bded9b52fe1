"""Filter banks, and the two engines that apply them."""
