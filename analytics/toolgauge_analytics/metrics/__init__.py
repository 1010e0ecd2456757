"""The definition of each metric (see `registry`), and the jobs that compute them."""
