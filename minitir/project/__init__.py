"""What lies around the check of one file: settings, exclusions, ignore comments, baseline, cache and workers."""
