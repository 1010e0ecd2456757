"""The columns of the public tables and of observations, and the versions of the stored schema."""
