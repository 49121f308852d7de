"""Writing LLVM IR, and compiling, caching and loading its machine code."""
