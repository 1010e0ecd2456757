"""Statistics that are independent of storage: confidence intervals, clustered sums and the blame model."""
