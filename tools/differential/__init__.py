"""The differential fuzzer: seeded Triton kernels, compiled with and without the hook. See docs/fuzzing.md."""
