"""The functions of the `math` dialect and of libdevice."""
