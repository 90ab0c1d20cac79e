"""Running on the devices and the hosts that JAX already has. Only `_lender.py` decides to import this."""
