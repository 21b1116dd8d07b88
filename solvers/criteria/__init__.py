"""Beyond the best expected total: a finite horizon, average reward, and constraints."""
