"""FedGC: which site drives which in time series, and where an incident started."""
