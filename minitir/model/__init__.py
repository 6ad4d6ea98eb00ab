"""What a compiler and a GPU make of the IR. Both the analyses and the code generator read it."""
