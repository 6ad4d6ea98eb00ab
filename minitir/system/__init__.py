"""Files, folders, cores and memory of the machine that minitir runs on."""
