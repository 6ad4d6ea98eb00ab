"""Which thread holds an element of a fragment, or runs an iteration of a `T.Parallel`, in TileLang."""
