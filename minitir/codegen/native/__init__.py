"""Operations written in LLVM IR, for the preludes of the targets. One call of these compiles far sooner than Python."""
