"""The speed of tritonlite-opt, beside Triton's own parser and on ever larger inputs."""
