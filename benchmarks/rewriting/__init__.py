"""Whether fixes, passes and printing keep a kernel's meaning."""
